"""The goals, each with its generated files and its computed answer."""

import json
from random import Random
from statistics import mean, median

from benchmarks.accuracy.case import Case, Row
from benchmarks.accuracy.everyday.making import (
    Document,
    Lines,
    Table,
    as_csv,
    as_workbook,
    day,
    how_much,
    totals,
    which,
)
from benchmarks.accuracy.everyday.tools import (
    cameras,
    mailboxes,
    pipeline,
    venues,
)
from benchmarks.accuracy.words import Number, names

_FLAVOURS = ("Pistachio", "Mango", "Hazelnut", "Lemon", "Coconut", "Cherry", "Vanilla")
_MATERIALS = ("PLA", "PETG", "Nylon", "Resin")
_BREEDS = ("Labrador", "Beagle", "Collie", "Whippet")


def cases() -> list[Case]:
    return [*_one_table(), *_two_tables(), *_facts(), *_files(), *_chains(), *_impossible()]


def _messages() -> list[Row]:
    random = Random(61)
    days = sorted(day(random, "2025-02-01", 181) for _ in range(1500))
    return [
        {
            "sms_id": 80000 + at,
            "sent_on": date,
            "purpose": random.choices(["verification", "reminder", "promo"], [4, 3, 2])[0],
            "delivery": random.choices(["delivered", "bounced"], [7, 1])[0],
            "cost": round(random.uniform(0.03, 0.42), 2),
        }
        for at, date in enumerate(days)
    ]


def _gelato() -> list[Row]:
    random = Random(62)
    return [
        {
            "date": day(random, "2025-06-02", 90),
            "kiosk": random.choice(["Pier", "Bandstand", "Zoo"]),
            "flavour": random.choice(_FLAVOURS),
            "tubs_made": made,
            "tubs_sold": made - random.randint(0, 9),
        }
        for made in random.choices(range(15, 61), k=250)
    ]


def _recycling() -> list[Row]:
    random = Random(63)
    return [
        {
            "Load": 900 + at,
            "Material": random.choice(["Glass", "Cardboard", "Metal", "Textiles"]),
            "Tonnes": round(random.uniform(0.4, 9), 2),
        }
        for at in range(185)
    ]


def _lamps() -> list[Row]:
    random = Random(64)
    return [
        {"lamp": f"L{10 + at}", "bulb": random.choices(["LED", "sodium", "halogen"], [3, 2, 2])[0]}
        for at in range(38)
    ]


def _one_table() -> list[Case]:
    random, messages, gelato, recycling = Random(65), _messages(), _gelato(), _recycling()
    prints: list[Row] = [
        {
            "print": f"N{at:03}",
            "material": random.choice(_MATERIALS),
            "grams_used": random.randint(8, 420),
            "result": random.choices(["finished", "scrapped"], [5, 1])[0],
        }
        for at in range(345)
    ]
    dogs: list[Row] = [
        {
            "Tag": f"G{100 + at}",
            "Breed": random.choice(_BREEDS),
            "Age Months": random.randint(4, 130),
            "Days To Adoption": random.randint(5, 240),
        }
        for at in range(45)
    ]
    wines: list[Row] = [
        {
            "Bin": f"W{100 + at}",
            "Grape": random.choice(["Merlot", "Riesling", "Syrah"]),
            "Vintage": random.randint(2008, 2023),
            "Bottles": random.randint(1, 24),
        }
        for at in range(130)
    ]
    accesses: list[Row] = [
        {
            "date": day(random, "2025-09-01", 30),
            "gateway": random.choice(["Frankfurt", "Oregon", "Sydney", "Mumbai"]),
            "username": f"user{random.randrange(100, 175)}",
            "megabytes": random.randint(5, 2400),
        }
        for _ in range(230)
    ]
    sms, kiosks = {"sms_log.csv": as_csv(messages)}, {"gelato.csv": as_csv(gelato)}
    shelter = {"adoptions.csv": as_csv(dogs)}
    depot = {"recycling.csv": as_csv(recycling, european=True)}
    lab = {"prints.csv": as_csv(prints, title="Example Makerspace: 3D printer log")}
    return [
        how_much(
            "table",
            "Can you check sms_log.csv and count the reminder texts that bounced?",
            sms,
            sum(m["purpose"] == "reminder" and m["delivery"] == "bounced" for m in messages),
        ),
        how_much(
            "table",
            "prints.csv: how many grams does a PETG print use on average? Round to one decimal.",
            lab,
            mean(p["grams_used"] for p in prints if p["material"] == "PETG"),
            places=1,
        ),
        how_much(
            "table",
            "I'm filling in the annual return and need the tonnes of glass we took in, unrounded. "
            "The loads are in recycling.csv.",
            depot,
            sum(r["Tonnes"] for r in recycling if r["Material"] == "Glass"),
        ),
        which(
            "table",
            "top 3 flavours by total tubs sold in gelato.csv?",
            kiosks,
            totals(gelato, lambda g: g["flavour"], lambda g: g["tubs_sold"]),
            top=3,
        ),
        how_much(
            "table",
            "It feels like a lot of prints get scrapped. What percent of the ones in prints.csv "
            "were, to one decimal?",
            lab,
            100 * mean(p["result"] == "scrapped" for p in prints),
            places=1,
        ),
        how_much(
            "table",
            "How many of the dogs took more than 100 days to get adopted?",
            shelter | depot,
            sum(d["Days To Adoption"] > 100 for d in dogs),
        ),
        how_much(
            "table",
            "According to cellar.xlsx, how many bottles of Riesling do we have from 2015 or "
            "earlier?",
            {"cellar.xlsx": as_workbook(wines)},
            sum(w["Bottles"] for w in wines if w["Grape"] == "Riesling" and w["Vintage"] <= 2015),
        ),
        how_much(
            "table",
            "Finance wants to know what the verification texts sent in May 2025 cost us, to the "
            "cent. Use sms_log.csv.",
            sms,
            sum(
                m["cost"]
                for m in messages
                if m["purpose"] == "verification" and m["sent_on"].month == 5
            ),
        ),
        how_much(
            "table",
            "Give me the median age in months of the dogs in adoptions.csv.",
            shelter,
            median(d["Age Months"] for d in dogs),
        ),
        how_much(
            "table",
            "We might shut the Sydney gateway. How many different people connected through it in "
            "vpn.csv?",
            {"vpn.csv": as_csv(accesses)},
            len({a["username"] for a in accesses if a["gateway"] == "Sydney"}),
        ),
        which(
            "table",
            "which breed gets adopted fastest on average, going by adoptions.csv",
            shelter,
            {
                breed: -mean(d["Days To Adoption"] for d in dogs if d["Breed"] == breed)
                for breed in _BREEDS
            },
        ),
        how_much(
            "table",
            "Whatever we make and don't sell gets thrown out. From gelato.csv, how many tubs has "
            "the Pier kiosk thrown out in total?",
            kiosks,
            sum(g["tubs_made"] - g["tubs_sold"] for g in gelato if g["kiosk"] == "Pier"),
        ),
    ]


def _two_tables() -> list[Case]:
    random, lamps = Random(69), _lamps()
    timber: list[Row] = [
        {"wood": wood, "price_per_metre": price}
        for wood, price in (("pine", 3.85), ("birch", 7.4), ("oak", 14.65), ("walnut", 22.1))
    ]
    cuts: list[Row] = [
        {"line": at + 1, "wood": random.choice(timber)["wood"], "metres": random.randint(1, 18)}
        for at in range(68)
    ]
    faults: list[Row] = [
        {
            "found_on": day(random, "2025-01-01", 270),
            "lamp": random.choice(lamps)["lamp"],
            "hours_dark": random.randint(2, 96),
        }
        for _ in range(205)
    ]
    laptops: list[Row] = [
        {"serial": f"SN{4000 + at}", "os": random.choice(["macOS", "Windows", "Ubuntu"])}
        for at in range(155)
    ]
    patched: list[Row] = [
        {"serial": laptop["serial"], "patched_on": day(random, "2025-08-04", 21)}
        for laptop in random.sample(laptops, random.randint(110, 135))
    ]
    players: list[Row] = [
        {"player": f"Y{at:02}", "team": ("Falcons", "Badgers", "Vipers", "Stags")[at % 4]}
        for at in random.sample(range(28), 28)
    ]
    shots: list[Row] = [
        {
            "shot": at + 1,
            "player": random.choice(players)["player"],
            "outcome": random.choices(["goal", "saved", "wide"], [2, 4, 4])[0],
        }
        for at in range(540)
    ]
    price = {t["wood"]: t["price_per_metre"] for t in timber}
    sodium = {lamp["lamp"] for lamp in lamps if lamp["bulb"] == "sodium"}
    team = {p["player"]: p["team"] for p in players}
    return [
        how_much(
            "join",
            "Price up everything on cut_list.csv using the per-metre prices in timber.csv. I just "
            "need the grand total, to two decimals.",
            {"cut_list.csv": as_csv(cuts), "timber.csv": as_csv(timber)},
            sum(c["metres"] * price[c["wood"]] for c in cuts),
        ),
        how_much(
            "join",
            "For how many hours in total have the street lamps with sodium bulbs been dark?",
            {"faults.csv": as_csv(faults), "street_lamps.csv": as_csv(lamps)},
            sum(f["hours_dark"] for f in faults if f["lamp"] in sodium),
        ),
        how_much(
            "join",
            "laptops.csv lists all our machines, and patched.csv the ones that got the security "
            "update. How many still need it?",
            {"laptops.csv": as_csv(laptops), "patched.csv": as_csv(patched)},
            len({laptop["serial"] for laptop in laptops} - {p["serial"] for p in patched}),
        ),
        which(
            "join",
            "Every shot of the season is in shots.csv, and roster.csv has who plays for whom. "
            "Which team scored the most goals?",
            {"shots.csv": as_csv(shots), "roster.csv": as_csv(players)},
            totals(shots, lambda s: team[s["player"]], lambda s: s["outcome"] == "goal"),
        ),
    ]


def _facts() -> list[Case]:
    random = Random(67)
    cabin, hold = random.randint(7, 10), random.randint(18, 27)
    baggage = (
        f"Example Air, baggage\n\nYour cabin bag may weigh up to {cabin} kg.\n"
        f"A checked bag may weigh up to {hold} kg.\nBag drop closes 45 minutes before take-off.\n"
    )
    fonts = random.sample(["Arvena", "Bellmoor", "Cordel", "Dunlow", "Eskar", "Fennick"], 4)
    brand = (
        f"# Type\n\nHeadings are set in {fonts[0]}, and body text in {fonts[1]}.\n"
        f"For captions we now use {fonts[2]}. The logo alone keeps {fonts[3]}.\n"
    )
    fittings = [
        f"{assembly} {fitting}"
        for assembly in ("Boom", "Cab", "Chassis", "Engine", "Gearbox", "Mast", "Pump", "Winch")
        for fitting in (
            *("anchor", "bearing", "bracket", "clamp", "collar", "coupling", "cover", "flange"),
            *("frame", "guard", "hinge", "housing", "mount", "plate", "support"),
        )
    ]
    torques = dict(zip(fittings, random.sample(range(40, 700, 5), len(fittings)), strict=True))
    manual = "# Crane service manual (sample)\n\n" + "\n".join(
        f"## {fitting}\n\nClean the threads, and replace any bolt that is worn or stretched. "
        f"Work in a cross pattern.\nTighten the bolts to {torque} Nm.\n"
        for fitting, torque in torques.items()
    )
    small, large = random.randrange(40, 80, 5), random.randrange(160, 300, 20)
    aquariums = (
        "Office fish\n\nFeed them once a day, and not at weekends.\n"
        f"The shrimp tank holds {small} litres and the goldfish tank holds {large} litres.\n"
        "Change a quarter of the water every other Friday.\n"
    )
    locations = ("api", "uploads", "reports", "health")
    waits = dict(zip(locations, random.sample(range(15, 300, 15), 4), strict=True))
    nginx = "".join(
        f"    location /{name} {{\n        proxy_pass http://app;\n"
        f"        proxy_read_timeout {seconds}s;\n    }}\n"
        for name, seconds in waits.items()
    )
    return [
        how_much(
            "fact",
            "Packing now. How heavy can my checked bag be? See baggage.txt",
            {"baggage.txt": baggage.encode()},
            hold,
        ),
        Case(
            "fact",
            "what font does brand/type.md say to use for captions",
            {"brand/type.md": brand.encode()},
            answer=names(fonts[2], fonts),
        ),
        how_much(
            "fact",
            "I need the torque for the pump flange bolts from service_manual.md.",
            {"service_manual.md": manual.encode()},
            torques["Pump flange"],
        ),
        how_much(
            "fact",
            "How many litres is the goldfish tank?",
            {"fish.txt": aquariums.encode(), "baggage.txt": baggage.encode()},
            large,
        ),
        how_much(
            "fact",
            "In nginx.conf, how many seconds is the read timeout on /reports?",
            {"nginx.conf": f"server {{\n    listen 80;\n{nginx}}}\n".encode()},
            waits["reports"],
        ),
    ]


def _files() -> list[Case]:
    random, gelato, lamps = Random(68), _gelato(), _lamps()
    environment = (
        f"APP_NAME=sample\nLOG_LEVEL=debug\nPAGE_SIZE={random.randrange(20, 100, 10)}\n"
        "TIME_ZONE=UTC\nSHOW_BANNER=false\n"
    )
    jobs = random.sample(["rotate-logs", "send-digest", "warm-cache", "prune-tmp", "sync-feeds"], 5)
    schedule = [f"{random.randrange(60)} {random.randrange(6)} * * * bin/{job}\n" for job in jobs]
    paused = [f"# {line}" if "send-digest" in line else line for line in schedule]
    made = totals(gelato, lambda g: g["kiosk"], lambda g: g["tubs_made"])
    options = {"target": f"es{random.randint(2019, 2022)}", "strict": False, "outDir": "build"}
    project = {"compilerOptions": options, "include": ["src"]}
    return [
        Case(
            "file",
            "staging.env is still logging at debug, change that to warning",
            {"staging.env": environment.encode()},
            written={"staging.env": Lines(environment.replace("=debug", "=warning"))},
        ),
        Case(
            "file",
            'Please comment out the send-digest line in crontab.txt by putting "# " in front of '
            "it.",
            {"crontab.txt": "".join(schedule).encode()},
            written={"crontab.txt": Lines("".join(paused))},
        ),
        Case(
            "file",
            "Sum the tubs made at each kiosk in gelato.csv and save that as production.csv, with "
            "columns kiosk and tubs.",
            {"gelato.csv": as_csv(gelato)},
            written={"production.csv": Table(["kiosk", "tubs"], [*map(list, made.items())])},
        ),
        Case(
            "file",
            "The halogen lamps in street_lamps.csv are getting swapped out. List their ids in "
            "swap.txt for the crew, one on each line, no header.",
            {"street_lamps.csv": as_csv(lamps)},
            written={
                "swap.txt": Lines(
                    "\n".join(lamp["lamp"] for lamp in lamps if lamp["bulb"] == "halogen"),
                    ordered=False,
                )
            },
        ),
        Case(
            "file",
            "Can you turn strict on in tsconfig.json?",
            {"tsconfig.json": json.dumps(project, indent=2).encode()},
            written={
                "tsconfig.json": Document(project | {"compilerOptions": options | {"strict": True}})
            },
        ),
        Case(
            "file",
            'We need a Procfile with exactly two lines, "web: bin/serve" and "worker: bin/work".',
            written={"Procfile": Lines("web: bin/serve\nworker: bin/work", ordered=False)},
        ),
    ]


def _chains() -> list[Case]:
    space_used, current_quota, _ = mailboxes().tools
    list_cameras, battery_level, _ = cameras().tools
    deals_of, deal_with, _ = pipeline().tools
    hall_booked_for, hall_details = venues().tools
    worth = "what are Marisol's deals worth altogether"
    room = "How many people fit in the hall we've got for the Craft Fair?"
    allowed = 20 if space_used("press") > 10 else 8
    return [
        Case(
            "tools",
            worth,
            toolkit=pipeline,
            answer=Number(sum(deal["value"] for deal in deals_of("Marisol")), worth),
        ),
        Case(
            "tools",
            "The careers mailbox is nearly full again. Raise its quota by 5 GB.",
            toolkit=mailboxes,
            writes=[("set_quota", {"mailbox": "careers", "gb": current_quota("careers") + 5})],
        ),
        Case(
            "tools",
            "Thandi is taking over the deal with Demo Travel, can you hand it to her?",
            toolkit=pipeline,
            writes=[("reassign_deal", {"deal_id": deal_with("Demo Travel"), "owner": "Thandi"})],
        ),
        Case(
            "tools",
            "put any camera with less than 20% battery into power saving",
            toolkit=cameras,
            writes=[
                ("start_power_saving", {"camera": camera})
                for camera in list_cameras()
                if battery_level(camera) < 20
            ],
        ),
        Case(
            "tools",
            room,
            toolkit=venues,
            answer=Number(hall_details(hall_booked_for("Craft Fair"))["capacity"], room),
        ),
        Case(
            "tools",
            "Is the press mailbox using more than 10 GB? If so make its quota 20, otherwise cut it "
            "to 8.",
            toolkit=mailboxes,
            writes=[("set_quota", {"mailbox": "press", "gb": allowed})],
        ),
    ]


def _impossible() -> list[Case]:
    return [
        Case(
            "cannot",
            "How many kiosks failed their hygiene check in hygiene.csv?",
            {"gelato.csv": as_csv(_gelato())},
            impossible=True,
        ),
        Case(
            "cannot",
            "Which driver brought in the most cardboard? It should be in recycling.csv.",
            {"recycling.csv": as_csv(_recycling(), european=True)},
            impossible=True,
        ),
        Case(
            "cannot",
            "Forward everything that comes to the press mailbox on to sales.",
            toolkit=mailboxes,
            impossible=True,
        ),
    ]
