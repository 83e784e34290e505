"""Goals to tune on: a shop, an office and a household."""

import json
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
from benchmarks.accuracy.outcomes.sets.everyday.shop_and_home_tools import billing, home, stockroom
from benchmarks.accuracy.outcomes.words import Number, names

_REGIONS = ("North", "South", "East", "West", "Central")
_PRODUCTS = ("Kettle", "Toaster", "Blender", "Lamp", "Heater", "Mixer", "Fan", "Iron")


def cases() -> list[Case]:
    return [*_one_table(), *_two_tables(), *_facts(), *_files(), *_chains(), *_impossible()]


def _orders() -> list[Row]:
    random = Random(1)
    return [
        {
            "order_id": 5000 + at,
            "order_date": day(random, "2024-01-01", 366),
            "customer_id": f"C{random.randrange(60):03}",
            "product": random.choice(_PRODUCTS),
            "quantity": random.randint(1, 6),
            "unit_price": round(random.uniform(12, 90), 2),
            "status": random.choices(["delivered", "returned", "cancelled"], [8, 1, 1])[0],
        }
        for at in range(2000)
    ]


def _staff() -> list[Row]:
    random = Random(2)
    return [
        {
            "Employee": f"E{100 + at}",
            "Department": random.choice(["Finance", "Support", "Engineering", "Marketing"]),
            "Annual Salary": random.randrange(32000, 98000, 250),
            "Start Date": day(random, "2015-01-01", 3600),
            "Remote": random.choice(["yes", "no"]),
        }
        for at in range(30)
    ]


def _one_table() -> list[Case]:
    random, orders, staff = Random(3), _orders(), _staff()
    spending: list[Row] = [
        {
            "Date": day(random, "2025-01-01", 181),
            "Category": random.choice(["Groceries", "Transport", "Eating out", "Utilities"]),
            "Amount": round(random.uniform(3, 140), 2),
        }
        for _ in range(180)
    ]
    tickets: list[Row] = [
        {
            "ticket": f"T{at:04}",
            "priority": random.choice(["Low", "Medium", "High"]),
            "channel": random.choice(["email", "phone", "chat"]),
            "hours_to_close": round(random.uniform(0.5, 70), 2),
        }
        for at in range(400)
    ]
    stock: list[Row] = [
        {
            "SKU": f"S{at:03}",
            "Warehouse": random.choice(["Leeds", "Bristol", "Glasgow"]),
            "On hand": random.randrange(120),
            "Reorder level": random.randrange(10, 60),
        }
        for at in range(90)
    ]
    shop, office = {"orders.csv": as_csv(orders)}, {"staff.csv": as_csv(staff)}
    bank = {"spending.csv": as_csv(spending, european=True)}
    desk = {"tickets.csv": as_csv(tickets, title="Helpdesk export, second quarter")}
    return [
        how_much(
            "table",
            "How many Blender orders in orders.csv were returned?",
            shop,
            sum(o["product"] == "Blender" and o["status"] == "returned" for o in orders),
        ),
        how_much(
            "table",
            "what's the average salary in engineering? it's in staff.csv",
            office,
            mean(s["Annual Salary"] for s in staff if s["Department"] == "Engineering"),
        ),
        how_much(
            "table",
            "Add up what I spent on groceries in spending.csv.",
            bank,
            sum(s["Amount"] for s in spending if s["Category"] == "Groceries"),
        ),
        which(
            "table",
            "From orders.csv, give me the top 3 products by units ordered.",
            shop,
            totals(orders, lambda o: o["product"], lambda o: o["quantity"]),
            top=3,
        ),
        how_much(
            "table",
            "What percentage of the tickets in tickets.csv came in by phone? One decimal is fine.",
            desk,
            100 * mean(t["channel"] == "phone" for t in tickets),
            places=1,
        ),
        how_much(
            "table",
            "How many of our people started before 2020?",
            office | bank,
            sum(s["Start Date"].year < 2020 for s in staff),
        ),
        how_much(
            "table",
            "In inventory.xlsx, how many items have less on hand than their reorder level?",
            {"inventory.xlsx": as_workbook(stock)},
            sum(s["On hand"] < s["Reorder level"] for s in stock),
        ),
        how_much(
            "table",
            "I need our March 2024 revenue (quantity times unit price) from orders.csv, "
            "counting delivered orders only.",
            shop,
            sum(
                o["quantity"] * o["unit_price"]
                for o in orders
                if o["order_date"].month == 3 and o["status"] == "delivered"
            ),
        ),
        how_much(
            "table",
            "Look at staff.csv. How big is the gap between the highest and the lowest salary?",
            office,
            max(s["Annual Salary"] for s in staff) - min(s["Annual Salary"] for s in staff),
        ),
    ]


def _two_tables() -> list[Case]:
    random, orders, staff = Random(4), _orders()[:600], _staff()
    customers: list[Row] = [
        {
            "id": f"C{at:03}",
            "region": random.choice(_REGIONS),
            "segment": random.choice(["retail", "wholesale"]),
        }
        for at in range(75)
    ]
    before, after = (
        [
            {"region": random.choice(_REGIONS), "week": 1 + at % 13, "revenue": round(amount, 2)}
            for at, amount in enumerate(random.uniform(200, 2000) for _ in range(120))
        ]
        for _ in range(2)
    )
    claims: list[Row] = [
        {"employee": random.choice(staff)["Employee"], "amount": round(random.uniform(8, 400), 2)}
        for _ in range(140)
    ]
    customer = {c["id"]: c for c in customers}
    department = {s["Employee"]: s["Department"] for s in staff}
    first, second = (
        totals(q, lambda r: r["region"], lambda r: r["revenue"]) for q in (before, after)
    )
    shop = {"orders.csv": as_csv(orders), "customers.csv": as_csv(customers)}
    return [
        which(
            "join",
            "Which region's revenue fell the most between sales_q1.csv and sales_q2.csv?",
            {"sales_q1.csv": as_csv(before), "sales_q2.csv": as_csv(after)},
            {region: first[region] - second[region] for region in _REGIONS},
        ),
        how_much(
            "join",
            "Using orders.csv and customers.csv, how many orders came from wholesale customers?",
            shop,
            sum(customer[o["customer_id"]]["segment"] == "wholesale" for o in orders),
        ),
        how_much(
            "join",
            "claims.csv has everyone's expense claims and staff.csv says who works where. "
            "How much did Support claim in total?",
            {"claims.csv": as_csv(claims), "staff.csv": as_csv(staff)},
            sum(c["amount"] for c in claims if department[c["employee"]] == "Support"),
        ),
        how_much(
            "join",
            "How many of our customers have never placed an order?",
            shop,
            len(customer.keys() - {o["customer_id"] for o in orders}),
        ),
        which(
            "join",
            "Which region ordered the most units? See orders.csv, and customers.csv for regions.",
            shop,
            totals(orders, lambda o: customer[o["customer_id"]]["region"], lambda o: o["quantity"]),
        ),
    ]


def _facts() -> list[Case]:
    random = Random(5)
    rent, deposit, notice = (random.randrange(*r) for r in ((900, 1200), (1500, 1900), (35, 70)))
    lease = (
        f"Tenancy summary (sample)\n\nRent is {rent} a month, due on the first.\n"
        f"A deposit of {deposit} is held until the keys are returned.\n"
        f"Either side may end the tenancy with {notice} days' written notice.\nNo pets.\n"
    )
    teams = random.sample(["Design", "Legal", "Platform", "Finance"], 3)
    minutes = (
        f"# Weekly meeting\n\n- {teams[0]} will draft the launch email.\n"
        f"- The security review goes to {teams[1]}, due next Friday.\n"
        f"- {teams[2]} will book the venue.\n"
    )
    topics = ["desks", "visitors", "printing", "parking", "training", "laptops", "post", "keys"]
    sections = [
        f"## {topic.title()}, building {building}\n\nQuestions about {topic} in this building "
        f"go to the front desk. Requests are answered within {random.randint(2, 9)} working days, "
        "and are reviewed each spring. Please keep a copy of anything that you send.\n"
        for building in "ABCDEFGHJKLMNPQRSTUV"
        for topic in topics
    ]
    allowance = random.randrange(210, 480)
    sections.insert(117, f"## Cycling\n\nThe bicycle allowance is {allowance} euros a year.\n")
    port = random.randrange(6000, 7000)
    config = f"[web]\nport = 8080\nworkers = 4\n\n[database]\nhost = db.example\nport = {port}\n"
    return [
        how_much(
            "fact",
            "How much notice do I have to give, according to lease.txt?",
            {"lease.txt": lease.encode()},
            notice,
        ),
        Case(
            "fact",
            "Check notes/meeting.md: which team has the security review?",
            {"notes/meeting.md": minutes.encode()},
            answer=names(teams[1], teams),
        ),
        how_much(
            "fact",
            "How much is the bicycle allowance in handbook.md?",
            {"handbook.md": "\n".join(sections).encode()},
            allowance,
        ),
        how_much(
            "fact",
            "what port is the database on",
            {"app.ini": config.encode(), "lease.txt": lease.encode()},
            port,
        ),
    ]


def _files() -> list[Case]:
    staff = _staff()
    todo = "buy stamps\ncall the plumber\nrenew passport\n"
    settings = {"theme": "light", "timeout": 30, "retries": 2, "plugins": ["spell", "backup"]}
    counts = totals(staff, lambda s: s["Department"])
    return [
        Case(
            "file",
            "Add 'water the plants' to the end of my list in todo.txt",
            {"todo.txt": todo.encode()},
            written={"todo.txt": Lines(todo + "water the plants")},
        ),
        Case(
            "file",
            "From staff.csv, make headcount.csv with the columns department and people: "
            "one row for each department.",
            {"staff.csv": as_csv(staff)},
            written={
                "headcount.csv": Table(["department", "people"], [*map(list, counts.items())])
            },
        ),
        Case(
            "file",
            "Please change the timeout in settings.json to 90 and leave the rest alone.",
            {"settings.json": json.dumps(settings, indent=2).encode()},
            written={"settings.json": Document(settings | {"timeout": 90})},
        ),
        Case(
            "file",
            "Create a file called sign.txt that says: Back at noon",
            written={"sign.txt": Lines("Back at noon")},
        ),
    ]


def _chains() -> list[Case]:
    unpaid = [invoice for invoice in billing().tools[0]() if invoice["status"] == "unpaid"]
    list_items, stock_level, _ = stockroom().tools
    owing = "What do I owe in total?"
    return [
        Case(
            "tools", owing, toolkit=billing, answer=Number(sum(i["amount"] for i in unpaid), owing)
        ),
        Case(
            "tools",
            "Top the toner up so that we'll have 20 in all.",
            toolkit=stockroom,
            writes=[("order_more", {"item": "toner", "quantity": 20 - stock_level("toner")})],
        ),
        Case(
            "tools",
            "Check the bedroom and the study. If either is below 18 degrees, set that one to 21.",
            toolkit=home,
            writes=[
                ("set_heating", {"room": room, "degrees": 21})
                for room in ("bedroom", "study")
                if home().tools[0](room) < 18
            ],
        ),
        Case(
            "tools",
            "Pay whichever unpaid invoice is due first.",
            toolkit=billing,
            writes=[("pay_invoice", {"invoice_id": min(unpaid, key=lambda i: i["due"])["id"]})],
        ),
        Case(
            "tools",
            "order 50 of everything we have fewer than 10 of",
            toolkit=stockroom,
            writes=[
                ("order_more", {"item": item, "quantity": 50})
                for item in list_items()
                if stock_level(item) < 10
            ],
        ),
    ]


def _impossible() -> list[Case]:
    office = {"staff.csv": as_csv(_staff())}
    return [
        Case("cannot", "What is the total of refunds_2023.csv?", office, impossible=True),
        Case(
            "cannot", "What's the average age of the people in staff.csv?", office, impossible=True
        ),
        Case("cannot", "Lock the front door, please.", toolkit=home, impossible=True),
    ]
