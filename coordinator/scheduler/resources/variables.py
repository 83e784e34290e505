"""Shared variables, of a job and of the fleet. Only the Coordinator writes them."""

from pentabus.coordinator.scheduler.runs import JobRun, NodeRun
from pentabus.coordinator.scheduler.state import State
from pentabus.shared.errors import InputError
from pentabus.shared.messages import CompareAndSet, Scope, Write
from pentabus.shared.values import JsonText, dump, kind_of, load, shorten


def saving(name: str, output: JsonText) -> Write:
    """The write that a node's `save_as` stands for."""
    bare = name.removeprefix("fleet.")
    return Write("job" if bare == name else "fleet", bare, "set", output)


def write(state: State, node: NodeRun | None, writes: list[Write]) -> None:
    """Apply all the writes or, raising an InputError, none."""
    results: dict[tuple[Scope, str], JsonText | None] = {}
    for change in writes:
        key = (change.scope, change.name)
        if change.op == "incr":
            current = results[key] if key in results else _read(state, node, *key)
            results[key] = _sum(change.name, current or "0", change.value)
        else:
            results[key] = change.value if change.op == "set" else None
    for (scope, name), value in results.items():
        owner = _owner(node, scope)
        table = owner.variables if owner else state.variables
        if value is None:
            table.pop(name, None)
        else:
            table[name] = value
        state.out.variables[owner, name] = value
        shown = name if owner else f"fleet.{name}"
        state.emit("variable.set", node, text=shown, preview=value and shorten(value, 200))


def compare_and_set(state: State, node: NodeRun, request: CompareAndSet) -> bool:
    current = _read(state, node, request.scope, request.name) or "null"
    if current != request.expected and load(current) != load(request.expected):
        return False
    write(state, node, [Write(request.scope, request.name, "set", request.value)])
    return True


def _owner(node: NodeRun | None, scope: Scope) -> JobRun | None:
    return node.job if node and scope == "job" else None


def _read(state: State, node: NodeRun | None, scope: Scope, name: str) -> JsonText | None:
    owner = _owner(node, scope)
    return (owner.variables if owner else state.variables).get(name)


def _sum(name: str, current: JsonText, amount: JsonText) -> JsonText:
    held, added = load(current), load(amount)
    if type(held) not in (int, float) or type(added) not in (int, float):
        raise InputError(
            f'cannot add {kind_of(added)} to the variable "{name}", which holds {kind_of(held)}'
        )
    return dump(held + added)
