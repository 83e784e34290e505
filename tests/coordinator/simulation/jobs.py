"""Random jobs for the simulation."""

from pentabus.shared.catalog import ToolSpec

CATALOG = {
    "read": ToolSpec("read", idempotent=True, read_only=True),
    "pay": ToolSpec("pay"),
    "think": ToolSpec("think", idempotent=True, read_only=True),
    "saga": ToolSpec("saga", workflow=True),
}
RESOURCES = {"gpu": 2}
LOCKS = ["a", "b", "gpu", {"name": "a", "mode": "shared"}]


def random_plan(random, prefix="n", depth=0):
    nodes = []
    for number in range(random.randint(1, 3 if depth else 7)):
        node = {"id": f"{prefix}{number}"}
        earlier = [n["id"] for n in nodes]
        node["depends_on"] = random.sample(earlier, random.randint(0, min(2, len(earlier))))
        if depth < 2 and random.random() < 0.12:
            node["plan"] = random_plan(random, f"{prefix}{number}_", depth + 1)
        else:
            node["action"] = random.choice(list(CATALOG))
            if earlier and random.random() < 0.3:
                node["input"] = {"value": "${{ " + random.choice(earlier) + " }}"}
            if node["action"] in ("read", "think") and random.random() < 0.3:
                node["retry"] = 1
        if random.random() < 0.15:
            node["for_each"] = list(range(random.randint(0, 4)))
            node["concurrency"] = random.choice([None, 1, 2])
        if random.random() < 0.3:
            node["locks"] = random.sample(LOCKS, random.randint(1, 2))
        node["approval"] = random.random() < 0.08
        node["on_failure"] = random.choice([None, None, "continue", "fail"])
        nodes.append(node)
    random.shuffle(nodes)
    return nodes


def random_chain(random):
    nodes = [{"id": "c0", "action": "read"}]
    for number in range(1, random.randint(2, 12)):
        node = {"id": f"c{number}", "action": random.choice(["read", "pay", "pay", "saga"])}
        node["input"] = {"value": f"${{{{ c{number - 1} }}}}"}
        nodes.append(node | {"on_failure": random.choice([None, "continue"])})
    return nodes


def random_job(random, id):
    job = {"id": id, "archive": random.random() < 0.5}
    shape = random.random()
    if shape < 0.4:
        job["goal"] = "reach it"
    if shape > 0.2:
        job["plan"] = random_chain(random) if shape > 0.75 else random_plan(random)
    if random.random() < 0.2:
        job["locks"] = random.sample(LOCKS, 1)
    if random.random() < 0.2:
        job["checks"] = [{"action": "read"}]
    if random.random() < 0.3:
        job["budget"] = {"tokens": random.choice([150, 400, 1000])}
    return job
