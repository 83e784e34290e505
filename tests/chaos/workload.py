"""The mix of jobs. A node's `holds` tells the ledger which locks it was promised."""

from dataclasses import dataclass

RESOURCES = {"pool": 3}
_EVENTS = 4


@dataclass
class Order:
    job: dict
    calls: int | None  # how many results it has when it is done, if that is certain
    cancel: bool
    events: int = 0  # how many it is to be sent


def make_order(random, id):
    shape = random.choice([_fan, _chain, _each, _locked, _locked, _under_job_lock, _tallies, _flow])
    if random.random() < 0.08:
        shape = random.choice([_bulky, _bulky, _huge, _blocking, _stuck, _stuck])
    elif random.random() < 0.12:
        shape = random.choice([_undoing, _collecting])
    elif random.random() < 0.15:
        shape = _in_a_line
    job, calls = shape(random)
    cancel = random.random() < (0.4 if shape in (_undoing, _in_a_line) else 0.06)
    return Order({"id": id, **job}, calls, cancel, _EVENTS * (shape is _collecting))


def _node(random, id, locks=(), *, holds=None, after=None, longest=0.4):
    given = {"seconds": round(random.uniform(0, longest), 3), "holds": dict(holds or {})}
    for lock in locks:
        shared = lock["mode"] == "shared"
        given["holds"][lock["name"]] = "shared" if shared else RESOURCES.get(lock["name"], 1)
    if after:
        given["saw"] = f"${{{{ {after} }}}}"
    action = "effect" if random.random() < 0.3 else "step"
    return {"id": id, "action": action, "input": given, "locks": list(locks)}


def _lock(name, shared=False):
    return {"name": name, "mode": "shared" if shared else "exclusive"}


def _fan(random):
    leaves = [_node(random, f"n{i}") for i in range(random.randint(3, 12))]
    join = _node(random, "join") | {"depends_on": [leaf["id"] for leaf in leaves]}
    return {"plan": [*leaves, join]}, len(leaves) + 1


def _chain(random, **options):
    length = random.randint(3, 6)
    plan = [_node(random, f"n{i}", after=i and f"n{i - 1}", **options) for i in range(length)]
    return {"plan": plan}, length


def _in_a_line(random):
    """Calls with which a worker goes ahead, as a plan or as a workflow."""
    count = random.randint(10, 40)
    if random.random() < 0.5:
        return {"plan": [{"id": "quick", "action": "hurrying", "input": {"count": count}}]}, count
    inputs = [{}, *({"saw": f"${{{{ quick{i} }}}}"} for i in range(count - 1))]
    plan = [{"id": f"quick{i}", "action": "quick", "input": one} for i, one in enumerate(inputs)]
    return {"plan": plan}, count


def _each(random):
    items = list(range(random.randint(2, 8)))
    locks = [_lock("pool")] if random.random() < 0.5 else []
    node = _node(random, "each", locks, longest=0.15)
    node |= {"for_each": "${{ inputs.items }}", "concurrency": 4}
    return {"inputs": {"items": items}, "plan": [node]}, len(items)


def _locked(random):
    plan = []
    for i in range(3):
        names = random.sample("abcdef", random.choice([1, 1, 2]))
        locks = [_lock(name, shared=random.random() < 0.4) for name in names]
        plan.append(_node(random, f"n{i}", locks, longest=0.15))
    return {"plan": plan}, len(plan)


def _under_job_lock(random):
    name = random.choice(["repo1", "repo2"])
    job, calls = _chain(random, holds={name: 1}, longest=0.1)
    return job | {"locks": [name]}, calls


def _flow(random):
    """A workflow of branches side by side."""
    branches = [
        [_node(random, "", longest=0.2) for _ in range(random.randint(1, 3))]
        for _ in range(random.randint(1, 3))
    ]
    node = {"id": "flow", "action": "branching", "input": {"branches": branches}}
    return {"plan": [node]}, sum(map(len, branches))


def _undoing(random):
    given = {"seconds": random.uniform(0.1, 0.6), "patience": random.uniform(0.1, 0.6)}
    return {"plan": [{"id": "flow", "action": "undoing", "input": given}]}, None


def _collecting(random):
    given = {"count": _EVENTS, "seen": []}
    return {"plan": [{"id": "flow", "action": "collecting", "input": given}]}, 0


def _bulky(random):
    """Outputs that pass by reference."""
    job, calls = _chain(random, longest=0.1)
    for node in job["plan"]:
        node["action"], node["input"]["size"] = "step", 100_000
    return job, calls


def _huge(random):
    """A job that is parsed aside."""
    job, calls = _chain(random)
    return job | {"inputs": {"rows": list(range(100_000))}}, calls


def _blocking(random):
    return {
        "plan": [{"id": "n", "action": "block", "input": {"seconds": random.random() * 1.5}}]
    }, 1


def _stuck(random):
    """A call that outlasts its timeout, on a thread or on the loop."""
    stuck = {"id": "stuck", "action": random.choice(["effect", "block"]), "input": {"seconds": 2}}
    return {"plan": [stuck | {"timeout": 0.2, "on_failure": "continue"}, _node(random, "n")]}, 1


def _tallies(random):
    return {"plan": [{"id": f"tally{i}", "action": "tally"} for i in range(3)]}, 3
