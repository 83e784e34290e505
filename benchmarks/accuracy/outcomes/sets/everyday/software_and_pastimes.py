"""Goals to tune on: software projects, a cinema, a ferry, a campsite and pastimes."""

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
from benchmarks.accuracy.outcomes.sets.everyday.software_and_pastimes_tools import (
    certificates,
    courier,
    feature_flags,
    music,
)
from benchmarks.accuracy.outcomes.words import Number, names

_FILMS = (
    "Paper Comets",
    "Salt Kingdom",
    "Ninth Lantern",
    "Velvet Tundra",
    "Moth Season",
    "Ashfall",
)
_ISLANDS = ("Skerrow", "Tolmay", "Inchvarra", "Orrinsay", "Haldrey")
_PEOPLE = ("Anouk", "Bastien", "Dagny", "Emeka", "Ilse", "Joaquin", "Mirela", "Tobiah", "Wren")
_BIRDS = (
    *("avocet", "bittern", "coot", "curlew", "dunlin", "egret", "gadwall", "godwit", "grebe"),
    *("heron", "kingfisher", "lapwing", "mallard", "moorhen", "oystercatcher", "pintail"),
    *("plover", "redshank", "sanderling", "shelduck", "snipe", "teal", "tern", "wigeon"),
)


def cases() -> list[Case]:
    return [*_one_table(), *_two_tables(), *_facts(), *_files(), *_chains(), *_impossible()]


def _builds() -> list[Row]:
    random = Random(21)
    started = sorted(day(random, "2025-01-01", 151) for _ in range(1600))
    return [
        {
            "build": 7000 + at,
            "started_on": date,
            "runner": random.choices(["linux", "macos", "windows"], [5, 2, 3])[0],
            "result": random.choices(["passed", "failed"], [4, 1])[0],
            "duration_seconds": random.randint(45, 900),
        }
        for at, date in enumerate(started)
    ]


def _screenings() -> list[Row]:
    random = Random(22)
    return [
        {
            "date": day(random, "2024-09-01", 91),
            "film": random.choice(_FILMS),
            "slot": random.choice(["matinee", "evening", "late"]),
            "seats": seats,
            "tickets_sold": random.randint(6, seats),
        }
        for seats in random.choices([60, 110, 180], k=260)
    ]


def _rainfall() -> list[Row]:
    random = Random(23)
    return [
        {"Week": week, "Gauge": gauge, "Rain mm": round(random.uniform(0, 48), 2)}
        for week in range(1, 53)
        for gauge in ("Millbeck", "Highfold", "Cray Moor")
    ]


def _pitches() -> list[Row]:
    random = Random(24)
    return [
        {"pitch": f"K{10 + at}", "type": random.choices(["grass", "gravel", "yurt"], [3, 2, 1])[0]}
        for at in range(42)
    ]


def _one_table() -> list[Case]:
    random, builds, screenings, rainfall = Random(25), _builds(), _screenings(), _rainfall()
    episodes: list[Row] = [
        {
            "Episode": at + 1,
            "Format": random.choice(["Interview", "Solo", "Panel"]),
            "Length (min)": random.randint(18, 80),
            "Downloads": random.randint(400, 5200),
        }
        for at in range(38)
    ]
    sailings: list[Row] = [
        {
            "sailing": f"X{at:03}",
            "island": random.choices(_ISLANDS, [5, 2, 2, 1, 1])[0],
            "cars": random.randint(2, 48),
            "departure": random.choices(["on time", "delayed"], [7, 2])[0],
        }
        for at in range(370)
    ]
    runners: list[Row] = [
        {
            "Bib": 300 + at,
            "Club": random.choice(["Otterby", "Fenwold", "Larkmere"]),
            "Age": random.randint(17, 68),
            "Finish Seconds": random.randint(1020, 2500),
        }
        for at in range(115)
    ]
    sightings: list[Row] = [
        {
            "seen_on": day(random, "2025-03-01", 92),
            "site": random.choice(["Reedbed", "Lagoon", "Saltmarsh", "Estuary"]),
            "species": random.choice(_BIRDS),
            "birds": random.randint(1, 30),
        }
        for _ in range(150)
    ]
    ci, cinema = {"builds.csv": as_csv(builds)}, {"screenings.csv": as_csv(screenings)}
    podcast = {"episodes.csv": as_csv(episodes)}
    weather = {"rainfall.csv": as_csv(rainfall, european=True)}
    ferry = {"sailings.csv": as_csv(sailings, title="Example Ferries - summer sailings")}
    return [
        how_much(
            "table",
            "how many macos builds failed? see builds.csv",
            ci,
            sum(b["runner"] == "macos" and b["result"] == "failed" for b in builds),
        ),
        how_much(
            "table",
            "On average, how many downloads does an interview episode get? Use episodes.csv and "
            "round to one decimal.",
            podcast,
            mean(e["Downloads"] for e in episodes if e["Format"] == "Interview"),
            places=1,
        ),
        how_much(
            "table",
            "rainfall.csv has our gauge readings. What's the exact total for Highfold, in mm?",
            weather,
            sum(r["Rain mm"] for r in rainfall if r["Gauge"] == "Highfold"),
        ),
        which(
            "table",
            "Name the three films that sold the most tickets overall, according to screenings.csv.",
            cinema,
            totals(screenings, lambda s: s["film"], lambda s: s["tickets_sold"]),
            top=3,
        ),
        how_much(
            "table",
            "For the newsletter I need the percent of sailings in sailings.csv that were delayed, "
            "to the nearest tenth.",
            ferry,
            100 * mean(s["departure"] == "delayed" for s in sailings),
            places=1,
        ),
        how_much(
            "table",
            "How many of our podcast episodes run longer than 45 minutes?",
            podcast | weather,
            sum(e["Length (min)"] > 45 for e in episodes),
        ),
        how_much(
            "table",
            "Can you open fun_run.xlsx and tell me how many Otterby runners are aged 40 or over?",
            {"fun_run.xlsx": as_workbook(runners)},
            sum(r["Club"] == "Otterby" and r["Age"] >= 40 for r in runners),
        ),
        how_much(
            "table",
            "CI bills us by the second. How many seconds of linux builds did we run in February "
            "2025? It's all in builds.csv.",
            ci,
            sum(
                b["duration_seconds"]
                for b in builds
                if b["runner"] == "linux" and b["started_on"].month == 2
            ),
        ),
        how_much(
            "table",
            "median finish time in fun_run.csv, in seconds",
            {"fun_run.csv": as_csv(runners)},
            median(r["Finish Seconds"] for r in runners),
        ),
        how_much(
            "table",
            "We log our bird counts in sightings.csv. How many different species have we seen at "
            "the Lagoon?",
            {"sightings.csv": as_csv(sightings)},
            len({s["species"] for s in sightings if s["site"] == "Lagoon"}),
        ),
        which(
            "table",
            "Which island gets the most cars per sailing on average? (sailings.csv)",
            ferry,
            {i: mean(s["cars"] for s in sailings if s["island"] == i) for i in _ISLANDS},
        ),
        how_much(
            "table",
            "Work out from screenings.csv how many seats went unsold across all the matinees.",
            cinema,
            sum(s["seats"] - s["tickets_sold"] for s in screenings if s["slot"] == "matinee"),
        ),
    ]


def _two_tables() -> list[Case]:
    random, pitches = Random(26), _pitches()
    rates: list[Row] = [
        {"language": language, "price_per_word": random.randint(8, 24) / 100}
        for language in ("Czech", "Dutch", "Finnish", "Korean", "Turkish")
    ]
    texts: list[Row] = [
        {
            "document": f"doc-{at:02}",
            "language": random.choice(rates)["language"],
            "words": random.randint(150, 4000),
        }
        for at in range(64)
    ]
    stays: list[Row] = [
        {"stay": at + 1, "pitch": random.choice(pitches)["pitch"], "nights": random.randint(1, 9)}
        for at in range(480)
    ]
    signups: list[Row] = [
        {"badge": f"M{at:03}", "signed_up": day(random, "2025-05-01", 40)} for at in range(140)
    ]
    arrivals: list[Row] = [
        {"badge": signup["badge"], "door": random.choice(["front", "side"])}
        for signup in random.sample(signups, random.randint(95, 120))
    ]
    repos: list[Row] = [
        {
            "name": f"service-{letter}",
            "squad": ("Quokka", "Narwhal", "Ibex", "Tapir")[at % 4],
        }
        for at, letter in enumerate(random.sample("abcdefghijklmnop", 16))
    ]
    pulls: list[Row] = [
        {
            "number": at + 1,
            "repo": random.choice(repos)["name"],
            "state": random.choices(["merged", "open", "closed"], [6, 2, 1])[0],
        }
        for at in range(520)
    ]
    price = {r["language"]: r["price_per_word"] for r in rates}
    yurts = {p["pitch"] for p in pitches if p["type"] == "yurt"}
    squad = {r["name"]: r["squad"] for r in repos}
    return [
        how_much(
            "join",
            "What will it cost, to the cent, to get everything in translations.csv done at the "
            "per-word prices in rates.csv?",
            {"translations.csv": as_csv(texts), "rates.csv": as_csv(rates)},
            sum(t["words"] * price[t["language"]] for t in texts),
        ),
        how_much(
            "join",
            "How many nights did campers spend in our yurts in total?",
            {"stays.csv": as_csv(stays), "pitches.csv": as_csv(pitches)},
            sum(s["nights"] for s in stays if s["pitch"] in yurts),
        ),
        how_much(
            "join",
            "signups.csv is who registered for the meetup, checkins.csv is who came. How many "
            "people registered but didn't turn up?",
            {"signups.csv": as_csv(signups), "checkins.csv": as_csv(arrivals)},
            len({s["badge"] for s in signups} - {a["badge"] for a in arrivals}),
        ),
        which(
            "join",
            "which squad has the most open PRs? pulls.csv has the PRs, and repos.csv says which "
            "squad owns each repo",
            {"pulls.csv": as_csv(pulls), "repos.csv": as_csv(repos)},
            totals(pulls, lambda p: squad[p["repo"]], lambda p: p["state"] == "open"),
        ),
    ]


def _facts() -> list[Case]:
    random = Random(27)
    bisque, glaze = random.randrange(940, 1010, 5), random.randrange(1200, 1290, 5)
    kiln = (
        f"Kiln notes\n\nLet pots dry for a week. The bisque firing goes to {bisque} C.\n"
        f"The glaze firing goes to {glaze} C.\nKeep the lid shut until it is below 150 C.\n"
    )
    people = random.sample(_PEOPLE, 4)
    band = (
        f"# Who plays what\n\n{people[0]} sings, and {people[1]} is on drums.\n"
        f"{people[2]} has taken up the bass. For anything about the keyboard, ask {people[3]}.\n"
    )
    paths = [
        f"/{thing}/{action}"
        for thing in ("albums", "avatars", "comments", "drafts", "groups", "maps", "polls", "tags")
        for action in (
            *("archive", "copy", "count", "create", "delete", "export", "history", "import"),
            *("list", "lock", "merge", "move", "rename", "restore", "search", "share"),
        )
    ]
    limits = dict(zip(paths, random.sample(range(110, 990, 5), len(paths)), strict=True))
    reference = "# Sample API\n\n" + "\n".join(
        f"## POST {path}\n\nSend a bearer token and a JSON body. The reply is JSON too, and "
        f"carries a request id.\nRate limit: {limit} requests an hour.\n"
        for path, limit in limits.items()
    )
    coins, points = random.randint(12, 20), random.randrange(105, 195, 5)
    rules = (
        f"Lighthouse Keepers, a board game\n\nEach player starts with {coins} coins.\n"
        "On your turn, draw a card and then build or trade.\n"
        f"The first player to reach {points} points wins.\n"
    )
    services = ("gateway", "thumbnailer", "mailer", "indexer")
    memory = dict(zip(services, random.sample(range(192, 960, 64), 4), strict=True))
    compose = "services:\n" + "".join(
        f"  {name}:\n    image: sample/{name}\n    restart: always\n    mem_limit: {limit}m\n"
        for name, limit in memory.items()
    )
    return [
        how_much(
            "fact",
            "kiln.txt - what temperature do I need for the glaze firing?",
            {"kiln.txt": kiln.encode()},
            glaze,
        ),
        Case(
            "fact",
            "Who's our bass player? Should be in band/lineup.md",
            {"band/lineup.md": band.encode()},
            answer=names(people[2], people),
        ),
        how_much(
            "fact",
            "Look up the hourly rate limit for /polls/export in docs/api.md.",
            {"docs/api.md": reference.encode()},
            limits["/polls/export"],
        ),
        how_much(
            "fact",
            "How many points does it take to win the board game?",
            {"rules.txt": rules.encode(), "kiln.txt": kiln.encode()},
            points,
        ),
        how_much(
            "fact",
            "how many megs of memory is the thumbnailer allowed in compose.yaml",
            {"compose.yaml": compose.encode()},
            memory["thumbnailer"],
        ),
    ]


def _files() -> list[Case]:
    random, screenings, pitches = Random(28), _screenings(), _pitches()
    pins = {
        name: f"1.{random.randrange(12)}.{random.randrange(9)}"
        for name in ("sample-http", "sample-orm", "quillpad", "sample-cli", "tinyclock")
    }
    before, after = (
        "".join(f"{name}=={version}\n" for name, version in versions.items())
        for versions in (pins, pins | {"quillpad": "2.4.1"})
    )
    singers = random.sample(_PEOPLE, 8)
    sold = totals(screenings, lambda s: s["slot"], lambda s: s["tickets_sold"])
    scripts = {"build": "tsc", "test": "node --test"}
    package = {"name": "sample-widget", "version": f"0.{random.randint(2, 9)}.0", "private": True}
    return [
        Case(
            "file",
            "bump quillpad to 2.4.1 in requirements.txt",
            {"requirements.txt": before.encode()},
            written={"requirements.txt": Lines(after)},
        ),
        Case(
            "file",
            "The names in choir.txt are all over the place. Can you sort that file A to Z?",
            {"choir.txt": "".join(f"{singer}\n" for singer in singers).encode()},
            written={"choir.txt": Lines("\n".join(sorted(singers)))},
        ),
        Case(
            "file",
            "Total up the tickets sold per slot in screenings.csv and write the result to "
            "by_slot.csv. The header should be slot,tickets",
            {"screenings.csv": as_csv(screenings)},
            written={"by_slot.csv": Table(["slot", "tickets"], [*map(list, sold.items())])},
        ),
        Case(
            "file",
            "I'd like the pitch codes of all the yurts in pitches.csv in a new file, yurts.txt. "
            "Just the codes, one per line.",
            {"pitches.csv": as_csv(pitches)},
            written={
                "yurts.txt": Lines(
                    "\n".join(p["pitch"] for p in pitches if p["type"] == "yurt"), ordered=False
                )
            },
        ),
        Case(
            "file",
            'package.json needs a script called lint that runs "eslint src". Add it please.',
            {"package.json": json.dumps(package | {"scripts": scripts}, indent=2).encode()},
            written={
                "package.json": Document(package | {"scripts": scripts | {"lint": "eslint src"}})
            },
        ),
        Case(
            "file",
            "Start a .gitignore with only these two lines: node_modules/ and dist/",
            written={".gitignore": Lines("node_modules/\ndist/", ordered=False)},
        ),
    ]


def _chains() -> list[Case]:
    playlist_tracks, find_track, _ = music().tools
    get_rollout, error_rate, _ = feature_flags().tools
    our_sites, days_to_expiry, _ = certificates().tools
    tracking_code, parcel_details = courier().tools
    plays = "How many plays do the songs on my Focus playlist have between them?"
    weight = "How many grams did the parcel we sent Ysolde weigh?"
    doubled = 2 * get_rollout("dark-sidebar")
    next_step = 0 if error_rate("quick-search") > 2 else 50
    return [
        Case(
            "tools",
            plays,
            toolkit=music,
            answer=Number(sum(track["plays"] for track in playlist_tracks("Focus")), plays),
        ),
        Case(
            "tools",
            "double the rollout of the dark-sidebar flag",
            toolkit=feature_flags,
            writes=[("set_rollout", {"flag": "dark-sidebar", "percent": doubled})],
        ),
        Case(
            "tools",
            "Stick Slow Orbit on my Workout playlist, would you?",
            toolkit=music,
            writes=[
                ("add_to_playlist", {"playlist": "Workout", "track_id": find_track("Slow Orbit")})
            ],
        ),
        Case(
            "tools",
            "Any of our certificates that expire within 30 days need reissuing. Please do that.",
            toolkit=certificates,
            writes=[
                ("reissue_certificate", {"site": site})
                for site in our_sites()
                if days_to_expiry(site) <= 30
            ],
        ),
        Case(
            "tools",
            weight,
            toolkit=courier,
            answer=Number(parcel_details(tracking_code("Ysolde"))["grams"], weight),
        ),
        Case(
            "tools",
            "If the error rate for quick-search is above 2%, roll it back to 0. Otherwise take it "
            "up to 50% of users.",
            toolkit=feature_flags,
            writes=[("set_rollout", {"flag": "quick-search", "percent": next_step})],
        ),
    ]


def _impossible() -> list[Case]:
    return [
        Case(
            "cannot",
            "Count the rollbacks in deploys.csv for me.",
            {"builds.csv": as_csv(_builds()[:200])},
            impossible=True,
        ),
        Case(
            "cannot",
            "what was the top wind speed at Millbeck in rainfall.csv",
            {"rainfall.csv": as_csv(_rainfall(), european=True)},
            impossible=True,
        ),
        Case("cannot", "Delete my Workout playlist.", toolkit=music, impossible=True),
    ]
