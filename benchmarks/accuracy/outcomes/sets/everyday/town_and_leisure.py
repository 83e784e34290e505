"""Goals to tune on: bike hire, a school, a charity, a vet, an orchard and days out."""

from random import Random
from statistics import mean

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
from benchmarks.accuracy.outcomes.sets.everyday.town_and_leisure_tools import bank, garden, library
from benchmarks.accuracy.outcomes.words import Number, names

_STATIONS = ("Harbour", "Museum", "Campus", "Market", "Stadium", "Riverside", "Airport")
_SUBJECTS = ("Biology", "History", "Physics", "Music")


def cases() -> list[Case]:
    return [*_one_table(), *_two_tables(), *_facts(), *_files(), *_chains(), *_impossible()]


def _rides() -> list[Row]:
    random = Random(11)
    return [
        {
            "ride": at + 1,
            "day": day(random, "2023-04-01", 183),
            "bike_no": f"B{random.randrange(40):02}",
            "start_station": random.choice(_STATIONS),
            "rider_type": random.choices(["Member", "Casual"], [3, 2])[0],
            "minutes": random.randint(3, 75),
            "fare": round(random.uniform(1, 14), 2),
        }
        for at in range(1800)
    ]


def _marks() -> list[Row]:
    random = Random(12)
    return [
        {
            "Student No": f"P{200 + at}",
            "Subject": random.choice(_SUBJECTS),
            "Mock Score": random.randint(30, 85),
            "Final Score": random.randint(38, 99),
        }
        for at in range(36)
    ]


def _one_table() -> list[Case]:
    random, rides, marks = Random(13), _rides(), _marks()
    harvest: list[Row] = [
        {
            "Picked": day(random, "2024-08-15", 60),
            "Variety": random.choice(["Gala", "Braeburn", "Elstar", "Topaz"]),
            "Weight kg": round(random.uniform(15, 320), 2),
        }
        for _ in range(220)
    ]
    visits: list[Row] = [
        {
            "visit_id": f"V{at:03}",
            "species": random.choices(["dog", "cat", "rabbit"], [5, 4, 1])[0],
            "outcome": random.choices(["attended", "no-show"], [6, 1])[0],
            "fee": round(random.uniform(25, 210), 2),
        }
        for at in range(340)
    ]
    flats: list[Row] = [
        {
            "Listing": f"F{at:03}",
            "Bedrooms": random.randint(1, 4),
            "Price": random.randrange(140000, 520000, 1000),
            "Garden": random.choice(["Yes", "No"]),
        }
        for at in range(120)
    ]
    hire, school = {"rides.csv": as_csv(rides)}, {"exam_results.csv": as_csv(marks)}
    orchard = {"harvest.csv": as_csv(harvest, european=True)}
    vet = {"appointments.csv": as_csv(visits, title="Sample Veterinary Clinic: appointments")}
    return [
        how_much(
            "table",
            "Count the rides in rides.csv that casual riders started at Harbour.",
            hire,
            sum(r["rider_type"] == "Casual" and r["start_station"] == "Harbour" for r in rides),
        ),
        how_much(
            "table",
            "Could you tell me the mean final score for physics in exam_results.csv?",
            school,
            mean(m["Final Score"] for m in marks if m["Subject"] == "Physics"),
        ),
        how_much(
            "table",
            "how many kilos of Elstar did we pick altogether (harvest.csv)",
            orchard,
            sum(h["Weight kg"] for h in harvest if h["Variety"] == "Elstar"),
        ),
        which(
            "table",
            "Which two start stations bring in the most in fares? The data is in rides.csv.",
            hire,
            totals(rides, lambda r: r["start_station"], lambda r: r["fare"]),
            top=2,
        ),
        how_much(
            "table",
            "appointments.csv: what share of appointments were no-shows, as a percentage to one "
            "decimal place?",
            vet,
            100 * mean(v["outcome"] == "no-show" for v in visits),
            places=1,
        ),
        how_much(
            "table",
            "How many students did better in the final than in the mock?",
            school | orchard,
            sum(m["Final Score"] > m["Mock Score"] for m in marks),
        ),
        how_much(
            "table",
            "I'm house hunting. What does the cheapest place in listings.xlsx with a garden and at "
            "least 3 bedrooms cost?",
            {"listings.xlsx": as_workbook(flats)},
            min(f["Price"] for f in flats if f["Garden"] == "Yes" and f["Bedrooms"] >= 3),
        ),
        how_much(
            "table",
            "Total minutes ridden by members in July 2023, from rides.csv please.",
            hire,
            sum(r["minutes"] for r in rides if r["day"].month == 7 and r["rider_type"] == "Member"),
        ),
        how_much(
            "table",
            "In appointments.csv, how many more appointments were for dogs than for rabbits?",
            vet,
            sum((v["species"] == "dog") - (v["species"] == "rabbit") for v in visits),
        ),
    ]


def _two_tables() -> list[Case]:
    random, rides = Random(14), _rides()[:700]
    bikes: list[Row] = [
        {"number": f"B{at:02}", "model": random.choice(["Classic", "Electric", "Cargo"])}
        for at in range(53)
    ]
    buildings = ("Gym", "Canteen", "Workshop", "Theatre", "Hostel")
    before, after = (
        [
            {"building": building, "month": month, "kwh": random.randrange(800, 4000)}
            for building in buildings
            for month in range(1, 13)
        ]
        for _ in range(2)
    )
    donors: list[Row] = [
        {"donor_id": f"D{at:03}", "country": random.choice(["Ireland", "Norway", "Spain", "Chile"])}
        for at in range(80)
    ]
    gifts: list[Row] = [
        {"donor_id": random.choice(donors)["donor_id"], "gift": round(random.uniform(5, 250), 2)}
        for _ in range(310)
    ]
    model = {b["number"]: b["model"] for b in bikes}
    country = {d["donor_id"]: d["country"] for d in donors}
    old, new = (totals(y, lambda r: r["building"], lambda r: r["kwh"]) for y in (before, after))
    hire = {"rides.csv": as_csv(rides), "bikes.csv": as_csv(bikes)}
    charity = {"donors.csv": as_csv(donors), "gifts.csv": as_csv(gifts)}
    return [
        which(
            "join",
            "Compare energy_2022.csv with energy_2023.csv. Which building's yearly use went up by "
            "the most kWh?",
            {"energy_2022.csv": as_csv(before), "energy_2023.csv": as_csv(after)},
            {building: new[building] - old[building] for building in buildings},
        ),
        how_much(
            "join",
            "How long is the average ride on an electric bike? Rides are in rides.csv, and "
            "bikes.csv has each bike's model.",
            hire,
            mean(r["minutes"] for r in rides if model[r["bike_no"]] == "Electric"),
        ),
        how_much(
            "join",
            "How much money have donors in Norway given us?",
            charity,
            sum(g["gift"] for g in gifts if country[g["donor_id"]] == "Norway"),
        ),
        how_much(
            "join",
            "How many of the bikes in bikes.csv don't show up in rides.csv at all?",
            hire,
            len(model.keys() - {r["bike_no"] for r in rides}),
        ),
        which(
            "join",
            "going by gifts.csv and donors.csv, which country made the largest number of gifts?",
            charity,
            totals(gifts, lambda g: country[g["donor_id"]]),
        ),
    ]


def _facts() -> list[Case]:
    random = Random(15)
    flour, water, oven = (random.randrange(*r, 5) for r in ((450, 600), (300, 400), (205, 245)))
    recipe = (
        f"Plain loaf\n\nMix {flour} g of flour with {water} ml of warm water, yeast and salt.\n"
        f"Leave it for 90 minutes, shape it, and bake for 35 minutes at {oven} C.\n"
    )
    cities = random.sample(["Porto", "Lyon", "Ghent", "Turin"], 3)
    trip = (
        f"Monday: fly to {cities[0]}, and collect the car.\n"
        f"Wednesday: on to {cities[1]} for the cookery class.\n"
        f"Saturday: concert in {cities[2]}, then home.\n"
    )
    log = [
        f"2024-05-{1 + at // 24:02} {at % 24:02}:00 INFO copied {random.randint(100, 900)} files\n"
        for at in range(600)
    ]
    code = random.randrange(1100, 1900)
    log.insert(431, f"2024-05-18 22:41 ERROR the disk refused a write, exit code {code}\n")
    excess = random.randrange(150, 450, 25)
    policy = (
        "Travel insurance (sample)\n\nMedical costs are covered up to 50,000.\n"
        f"Luggage is covered up to 1,200.\nYou pay an excess of {excess} on each claim.\n"
    )
    return [
        how_much(
            "fact",
            "How much water goes into the bread in loaf.txt?",
            {"loaf.txt": recipe.encode()},
            water,
        ),
        Case(
            "fact",
            "Remind me which city the cookery class is in. It's in travel/itinerary.txt",
            {"travel/itinerary.txt": trip.encode()},
            answer=names(cities[1], cities),
        ),
        how_much(
            "fact",
            "There's an error somewhere in backup.log. What was its exit code?",
            {"backup.log": "".join(log).encode()},
            code,
        ),
        how_much(
            "fact",
            "What's the excess on my travel insurance?",
            {"policy.md": policy.encode(), "loaf.txt": recipe.encode()},
            excess,
        ),
    ]


def _files() -> list[Case]:
    marks = _marks()
    invitation = "Summer picnic\n\nJoin us on Saturday in the park.\nBring a blanket.\n"
    packing = "tent\nstove\numbrella\nsleeping bag\ntorch\n"
    best = [[s, max(m["Final Score"] for m in marks if m["Subject"] == s)] for s in _SUBJECTS]
    return [
        Case(
            "file",
            "The picnic has moved from Saturday to Sunday. Fix invitation.md.",
            {"invitation.md": invitation.encode()},
            written={"invitation.md": Lines(invitation.replace("Saturday", "Sunday"))},
        ),
        Case(
            "file",
            "Save the highest final score in each subject of exam_results.csv to best.csv, with "
            "the headers subject and score.",
            {"exam_results.csv": as_csv(marks)},
            written={"best.csv": Table(["subject", "score"], best)},
        ),
        Case(
            "file",
            "take the umbrella off packing.txt",
            {"packing.txt": packing.encode()},
            written={"packing.txt": Lines(packing.replace("umbrella\n", ""))},
        ),
        Case(
            "file",
            "I need a printer.json with two keys: paper set to A4, and copies set to the number 3.",
            written={"printer.json": Document({"paper": "A4", "copies": 3})},
        ),
    ]


def _chains() -> list[Case]:
    loans, balance = library().tools[0](), bank().tools[0]
    beds, moisture, _ = garden().tools
    fines = "How much do my library fines come to?"
    spare = {"source": "current", "target": "savings", "amount": balance("current") - 1000}
    return [
        Case("tools", fines, toolkit=library, answer=Number(sum(x["fine"] for x in loans), fines)),
        Case(
            "tools",
            "Leave 1000 in my current account and put the rest into savings.",
            toolkit=bank,
            writes=[("transfer", spare)],
        ),
        Case(
            "tools",
            "Are the herbs or the beans under 30% moisture? Give whichever is 15 minutes of water.",
            toolkit=garden,
            writes=[
                ("water", {"bed": b, "minutes": 15}) for b in ("herbs", "beans") if moisture(b) < 30
            ],
        ),
        Case(
            "tools",
            "Renew the book that's most overdue",
            toolkit=library,
            writes=[("renew", {"loan": max(loans, key=lambda x: x["days_overdue"])["loan"]})],
        ),
        Case(
            "tools",
            "Go through all the beds and water any that are drier than 25 percent for 10 minutes.",
            toolkit=garden,
            writes=[("water", {"bed": b, "minutes": 10}) for b in beds() if moisture(b) < 25],
        ),
    ]


def _impossible() -> list[Case]:
    school = {"exam_results.csv": as_csv(_marks())}
    return [
        Case("cannot", "How many absences are listed in attendance.csv?", school, impossible=True),
        Case(
            "cannot",
            "Which teacher has the best results in exam_results.csv?",
            school,
            impossible=True,
        ),
        Case("cannot", "Cancel my debit card, I've lost it.", toolkit=bank, impossible=True),
    ]
