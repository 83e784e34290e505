"""Goals to tune on: running software, car chargers, a gym, a roastery, repairs and beehives."""

import json
from random import Random
from statistics import mean, median

from benchmarks.accuracy.outcomes.case import Case, Row
from benchmarks.accuracy.outcomes.sets.everyday.making import (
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
from benchmarks.accuracy.outcomes.sets.everyday.operations_and_trades_tools import (
    chat,
    fleet,
    job_queues,
    sprint_board,
)
from benchmarks.accuracy.outcomes.words import Number, names

_CLASSES = ("Yoga", "Pilates", "Boxing", "Circuits", "Rowing", "Barre")
_DEVICES = ("laptop", "tablet", "console", "camera", "speaker")
_SITES = ("Aldermoor", "Brackwater", "Corrowfield", "Dunmarsh")


def cases() -> list[Case]:
    return [*_one_table(), *_two_tables(), *_facts(), *_files(), *_chains(), *_impossible()]


def _charges() -> list[Row]:
    random = Random(41)
    days = sorted(day(random, "2025-04-01", 183) for _ in range(1400))
    return [
        {
            "charge": 20000 + at,
            "plugged_in": date,
            "site": random.choice(_SITES),
            "connector": random.choices(["standard", "rapid"], [3, 2])[0],
            "kwh": round(random.uniform(4, 62), 2),
        }
        for at, date in enumerate(days)
    ]


def _classes() -> list[Row]:
    random = Random(42)
    return [
        {
            "date": day(random, "2025-01-06", 84),
            "class": random.choice(_CLASSES),
            "studio": random.choice(["Loft", "Basement", "Annex"]),
            "booked": booked,
            "attended": booked - random.randint(0, 6),
        }
        for booked in random.choices(range(8, 29), k=240)
    ]


def _roasts() -> list[Row]:
    random = Random(43)
    return [
        {
            "Batch": 500 + at,
            "Origin": random.choice(["Brazil", "Kenya", "Peru", "Sumatra"]),
            "Roasted kg": round(random.uniform(6, 24), 2),
        }
        for at in range(170)
    ]


def _hives() -> list[Row]:
    random = Random(44)
    return [
        {"hive": f"H{10 + at}", "location": random.choice(["rooftop", "meadow", "woodland"])}
        for at in range(34)
    ]


def _one_table() -> list[Case]:
    random, charges, classes, roasts = Random(45), _charges(), _classes(), _roasts()
    repairs: list[Row] = [
        {
            "job": f"J{at:03}",
            "device": random.choice(_DEVICES),
            "days_in_shop": random.randint(1, 21),
            "cover": random.choices(["warranty", "customer pays"], [2, 5])[0],
        }
        for at in range(330)
    ]
    posts: list[Row] = [
        {
            "Post": f"post-{at:02}",
            "Topic": random.choice(["Tutorial", "Release", "Opinion"]),
            "Word Count": random.randint(300, 2800),
            "Views": random.randint(120, 9000),
        }
        for at in range(47)
    ]
    applicants: list[Row] = [
        {
            "Ref": f"A{100 + at}",
            "Role": random.choice(["Backend", "Frontend", "Design"]),
            "Years Experience": random.randint(0, 14),
            "Notice Weeks": random.choice([0, 2, 4, 8, 12]),
        }
        for at in range(125)
    ]
    crashes: list[Row] = [
        {
            "reported_on": day(random, "2025-06-01", 30),
            "platform": random.choice(["android", "ios"]),
            "screen": random.choice(["login", "checkout", "feed", "profile"]),
            "user_id": f"u{random.randrange(1000, 1070)}",
        }
        for _ in range(210)
    ]
    chargers, gym = {"charging.csv": as_csv(charges)}, {"gym_classes.csv": as_csv(classes)}
    blog = {"blog_posts.csv": as_csv(posts)}
    coffee = {"roasts.csv": as_csv(roasts, european=True)}
    workshop = {"repairs.csv": as_csv(repairs, title="Example Repairs - finished jobs")}
    return [
        how_much(
            "table",
            "Quick one from charging.csv: how many rapid charges were there at Dunmarsh?",
            chargers,
            sum(c["connector"] == "rapid" and c["site"] == "Dunmarsh" for c in charges),
        ),
        how_much(
            "table",
            "avg days in the shop for a tablet, 1 decimal place. data's in repairs.csv",
            workshop,
            mean(r["days_in_shop"] for r in repairs if r["device"] == "tablet"),
            places=1,
        ),
        how_much(
            "table",
            "The importer is asking exactly how many kilos of Kenya we've roasted. Can you get "
            "that from roasts.csv?",
            coffee,
            sum(r["Roasted kg"] for r in roasts if r["Origin"] == "Kenya"),
        ),
        which(
            "table",
            "Going by total attendance in gym_classes.csv, what are our two most popular classes?",
            gym,
            totals(classes, lambda c: c["class"], lambda c: c["attended"]),
            top=2,
        ),
        how_much(
            "table",
            "Of all the jobs in repairs.csv, what percentage were done under warranty? Give it to "
            "one decimal place.",
            workshop,
            100 * mean(r["cover"] == "warranty" for r in repairs),
            places=1,
        ),
        how_much(
            "table",
            "How many posts on the blog came in under 1000 words?",
            blog | coffee,
            sum(p["Word Count"] < 1000 for p in posts),
        ),
        how_much(
            "table",
            "I'm shortlisting from applicants.xlsx. How many Backend candidates have at least 5 "
            "years of experience?",
            {"applicants.xlsx": as_workbook(applicants)},
            sum(a["Role"] == "Backend" and a["Years Experience"] >= 5 for a in applicants),
        ),
        how_much(
            "table",
            "Please total the kWh that Aldermoor delivered in August 2025, to two decimals. The "
            "export is charging.csv.",
            chargers,
            sum(
                c["kwh"] for c in charges if c["site"] == "Aldermoor" and c["plugged_in"].month == 8
            ),
        ),
        how_much(
            "table",
            "A few big hits skew our average, so what's the median number of views in "
            "blog_posts.csv?",
            blog,
            median(p["Views"] for p in posts),
        ),
        how_much(
            "table",
            "how many unique users had a crash on the checkout screen? crashes.csv",
            {"crashes.csv": as_csv(crashes)},
            len({c["user_id"] for c in crashes if c["screen"] == "checkout"}),
        ),
        which(
            "table",
            "Have a look at blog_posts.csv and tell me which topic has the highest average views.",
            blog,
            {
                topic: mean(p["Views"] for p in posts if p["Topic"] == topic)
                for topic in ("Tutorial", "Release", "Opinion")
            },
        ),
        how_much(
            "table",
            "gym_classes.csv shows how many booked each class and how many attended. How many "
            "bookings went unused in the Loft altogether?",
            gym,
            sum(c["booked"] - c["attended"] for c in classes if c["studio"] == "Loft"),
        ),
    ]


def _two_tables() -> list[Case]:
    random, hives = Random(46), _hives()
    plans: list[Row] = [
        {"plan": plan, "monthly_price_per_seat": price}
        for plan, price in (("Starter", 4.75), ("Team", 11.5), ("Business", 23.95))
    ]
    workspaces: list[Row] = [
        {
            "workspace": f"sample-{at:02}.example",
            "plan": random.choice(plans)["plan"],
            "seats": random.randint(1, 45),
        }
        for at in range(72)
    ]
    honey: list[Row] = [
        {
            "taken_on": day(random, "2025-06-01", 100),
            "hive": random.choice(hives)["hive"],
            "jars": random.randint(3, 28),
        }
        for _ in range(190)
    ]
    english: list[Row] = [
        {"key": f"message_{at:03}", "text": f"Sample message {at}"} for at in range(165)
    ]
    german: list[Row] = [
        {"key": english[at]["key"], "text": f"Beispieltext {at}"}
        for at in sorted(random.sample(range(165), random.randint(120, 150)))
    ]
    parts: list[Row] = [
        {"part": f"PT{at:02}", "supplier": ("Acme", "Boltco", "Cogworks", "Dynapart")[at % 4]}
        for at in random.sample(range(20), 20)
    ]
    inspections: list[Row] = [
        {
            "inspection": at + 1,
            "part": random.choice(parts)["part"],
            "verdict": random.choices(["accepted", "rejected"], [5, 1])[0],
        }
        for at in range(560)
    ]
    price = {p["plan"]: p["monthly_price_per_seat"] for p in plans}
    rooftop = {h["hive"] for h in hives if h["location"] == "rooftop"}
    supplier = {p["part"]: p["supplier"] for p in parts}
    return [
        how_much(
            "join",
            "Seats per workspace are in workspaces.csv and the seat prices are in plans.csv. How "
            "much do we bill a month in total, cents included?",
            {"workspaces.csv": as_csv(workspaces), "plans.csv": as_csv(plans)},
            sum(w["seats"] * price[w["plan"]] for w in workspaces),
        ),
        how_much(
            "join",
            "How many jars of honey have we had from the rooftop hives?",
            {"honey.csv": as_csv(honey), "hives.csv": as_csv(hives)},
            sum(h["jars"] for h in honey if h["hive"] in rooftop),
        ),
        how_much(
            "join",
            "how many keys from strings_en.csv are still missing in strings_de.csv",
            {"strings_en.csv": as_csv(english), "strings_de.csv": as_csv(german)},
            len({s["key"] for s in english} - {s["key"] for s in german}),
        ),
        which(
            "join",
            "Which supplier has had the most rejections in inspections.csv? You can see who "
            "supplies each part in parts.csv.",
            {"inspections.csv": as_csv(inspections), "parts.csv": as_csv(parts)},
            totals(
                inspections, lambda i: supplier[i["part"]], lambda i: i["verdict"] == "rejected"
            ),
        ),
    ]


def _facts() -> list[Case]:
    random = Random(47)
    talk, workshop = random.randrange(150, 300, 25), random.randrange(400, 700, 50)
    call = (
        f"Call for speakers, Example Conf\n\nA talk needs an abstract of up to {talk} words.\n"
        f"For a workshop, send an outline of up to {workshop} words.\nWe reply within 3 weeks.\n"
    )
    hosts = random.sample(["basalt", "cobalt", "garnet", "jasper", "quartz", "topaz"], 4)
    servers = (
        f"# Our servers\n\nThe website runs on {hosts[0]}, and staging is on {hosts[1]}.\n"
        f"We moved the wiki to {hosts[2]} last spring. Monitoring has {hosts[3]} to itself.\n"
    )
    tables = [
        f"{area}_{kind}"
        for area in ("account", "basket", "coupon", "device", "login", "payment", "review", "video")
        for kind in (
            *("alerts", "audits", "batches", "changes", "clicks", "drafts", "errors", "events"),
            *("exports", "imports", "metrics", "notes", "retries", "scores", "totals"),
        )
    ]
    kept = dict(zip(tables, random.sample(range(30, 900, 5), len(tables)), strict=True))
    retention = "# Data retention (sample)\n\n" + "\n".join(
        f"## {table}\n\nThis table is loaded every night, and belongs to the data team. Ask them "
        f"before you change it.\nRows are deleted after {days} days.\n"
        for table, days in kept.items()
    )
    front, rear = random.randint(31, 34), random.randint(36, 42)
    car = (
        "Pool car\n\nThe keys are at reception. It takes unleaded petrol.\n"
        f"Keep the front tyres at {front} psi and the rear ones at {rear} psi.\n"
        "Bring it back with at least half a tank.\n"
    )
    stores = ("sessions", "search", "catalogue", "avatars")
    lives = dict(zip(stores, random.sample(range(120, 3600, 60), 4), strict=True))
    caches = "\n".join(
        f'[cache.{name}]\nbackend = "memory"\nttl_seconds = {ttl}\n' for name, ttl in lives.items()
    )
    return [
        how_much(
            "fact",
            "What word limit does cfp.txt give for a talk abstract?",
            {"cfp.txt": call.encode()},
            talk,
        ),
        Case(
            "fact",
            "I forget which server the wiki lives on. Can you check ops/servers.md?",
            {"ops/servers.md": servers.encode()},
            answer=names(hosts[2], hosts),
        ),
        how_much(
            "fact",
            "According to retention.md, for how many days do we keep payment_retries?",
            {"retention.md": retention.encode()},
            kept["payment_retries"],
        ),
        how_much(
            "fact",
            "What pressure should the pool car's rear tyres be at?",
            {"pool_car.txt": car.encode(), "cfp.txt": call.encode()},
            rear,
        ),
        how_much(
            "fact",
            "ttl of the search cache in caches.toml, in seconds?",
            {"caches.toml": caches.encode()},
            lives["search"],
        ),
    ]


def _files() -> list[Case]:
    random, classes, hives = Random(48), _classes(), _hives()
    docker = (
        "FROM node:18-slim\nWORKDIR /app\nCOPY . .\nRUN npm ci\n"
        f'EXPOSE {random.randrange(3000, 9000, 10)}\nCMD ["node", "server.js"]\n'
    )
    addresses = [f"reader{at}@mail.example" for at in random.sample(range(10, 99), 7)]
    repeated = random.sample([*addresses, *addresses[:3]], 10)
    booked = totals(classes, lambda c: c["studio"], lambda c: c["booked"])
    manifest = {"name": "Sample Clipper", "version": f"1.{random.randint(1, 9)}"}
    permissions = ["storage", "tabs"]
    return [
        Case(
            "file",
            "Switch the base image in the Dockerfile over to node:22-slim.",
            {"Dockerfile": docker.encode()},
            written={"Dockerfile": Lines(docker.replace("node:18", "node:22"))},
        ),
        Case(
            "file",
            "some addresses are in subscribers.txt twice, dedupe the file pls",
            {"subscribers.txt": "".join(f"{address}\n" for address in repeated).encode()},
            written={"subscribers.txt": Lines("\n".join(addresses), ordered=False)},
        ),
        Case(
            "file",
            "Could you make me a studio_totals.csv from gym_classes.csv? Two columns, studio and "
            "booked, with the bookings added up for each studio.",
            {"gym_classes.csv": as_csv(classes)},
            written={
                "studio_totals.csv": Table(["studio", "booked"], [*map(list, booked.items())])
            },
        ),
        Case(
            "file",
            "We're checking the meadow hives tomorrow. Pull their ids out of hives.csv into "
            "visit.txt, one to a line and nothing else.",
            {"hives.csv": as_csv(hives)},
            written={
                "visit.txt": Lines(
                    "\n".join(h["hive"] for h in hives if h["location"] == "meadow"), ordered=False
                )
            },
        ),
        Case(
            "file",
            'In manifest.json, add "alarms" at the end of the permissions list.',
            {
                "manifest.json": json.dumps(
                    manifest | {"permissions": permissions}, indent=2
                ).encode()
            },
            written={
                "manifest.json": Document(manifest | {"permissions": [*permissions, "alarms"]})
            },
        ),
        Case(
            "file",
            'Write a robots.txt for me. First line "User-agent: *", second line '
            '"Disallow: /admin", and that\'s all.',
            written={"robots.txt": Lines("User-agent: *\nDisallow: /admin")},
        ),
    ]


def _chains() -> list[Case]:
    jobs_waiting, worker_count, _ = job_queues().tools
    open_channels, days_since_last_post, _ = chat().tools
    cards_in, look_up_card, _ = sprint_board().tools
    van_on_route, van_record = fleet().tools
    backlog = "What do the estimates of the cards in the Backlog add up to?"
    driven = "how many km are on the van that does the Riverside route"
    more = worker_count("emails") + 3
    needed = 10 if jobs_waiting("exports") > 500 else 2
    return [
        Case(
            "tools",
            backlog,
            toolkit=sprint_board,
            answer=Number(sum(card["estimate"] for card in cards_in("Backlog")), backlog),
        ),
        Case(
            "tools",
            "Give the emails queue 3 more workers than it has now.",
            toolkit=job_queues,
            writes=[("scale_workers", {"queue": "emails", "workers": more})],
        ),
        Case(
            "tools",
            "Cookie banner just shipped, so move that card to Done",
            toolkit=sprint_board,
            writes=[("move_card", {"card_id": look_up_card("Cookie banner"), "column": "Done"})],
        ),
        Case(
            "tools",
            "Time for a tidy-up: archive every channel that's been silent for more than 90 days.",
            toolkit=chat,
            writes=[
                ("archive_channel", {"channel": channel})
                for channel in open_channels()
                if days_since_last_post(channel) > 90
            ],
        ),
        Case(
            "tools",
            driven,
            toolkit=fleet,
            answer=Number(van_record(van_on_route("Riverside"))["odometer_km"], driven),
        ),
        Case(
            "tools",
            "See how backed up the exports queue is. With over 500 jobs waiting it should get "
            "scaled to 10 workers, and if not, down to 2.",
            toolkit=job_queues,
            writes=[("scale_workers", {"queue": "exports", "workers": needed})],
        ),
    ]


def _impossible() -> list[Case]:
    return [
        Case(
            "cannot",
            "How many people gave a reason for leaving in cancellations.csv?",
            {"gym_classes.csv": as_csv(_classes())},
            impossible=True,
        ),
        Case(
            "cannot",
            "From roasts.csv, what's the average cupping score of the Peru batches?",
            {"roasts.csv": as_csv(_roasts(), european=True)},
            impossible=True,
        ),
        Case(
            "cannot", "rename the design channel to product-design", toolkit=chat, impossible=True
        ),
    ]
