"""Reuse the outputs of calls that finished inside a for_each or a nested plan that then failed,
or that `resume --failed` has replaced.

A new plan cannot name those calls, and will usually expand the same node again. Each equal call
takes the earlier one's output, without a worker. `repeats.py` catches those that are written
differently.
"""

from pentabus.coordinator.scheduler.agents.repeats import take_result
from pentabus.coordinator.scheduler.runs import NodeRun
from pentabus.coordinator.scheduler.state import State
from pentabus.shared.values import dump


def reuse_result(state: State, node: NodeRun) -> bool:
    """End a node with the output of an equal call of an earlier round, if there is one left."""
    owner = node.owner
    again = owner.group.round or node.job.record.resumed_at
    if owner is node.parent or not again or node.state.attempts:
        return False
    family = owner.family
    if family.reusable is None:
        family.reusable = _collect(owner)
    if not (family.reusable and (equal := family.reusable.get(_fingerprint(node) or ()))):
        return False
    take_result(state, node, equal.pop())
    return True


def _collect(owner: NodeRun) -> dict[tuple[str, ...], list[NodeRun]]:
    taken = {node.state.kept_from for node in owner.subtree()}
    found: dict[tuple[str, ...], list[NodeRun]] = {}
    for top in owner.family.children:
        failed = top.definition.round < owner.group.round and top.state.status != "done"
        for old in [top] if failed else [n for n in top.subtree() if n.state.superseded]:
            for node in old.subtree() if old.state.group else ():
                done = node.state.status == "done" and node.path not in taken
                if done and (fingerprint := _fingerprint(node)):
                    found.setdefault(fingerprint, []).append(node)
    return found


def _fingerprint(node: NodeRun) -> tuple[str, ...] | None:
    """A key that is equal for equal calls. None if it is no single call, or reads a variable."""
    spec, uses = node.spec, node.definition.uses or ()
    if any(above.flow for above in node.lineage()):  # its code may have undone the call since
        return None
    if spec.action is None or spec.for_each is not None or "vars" in uses:
        return None
    values = (node.value_of(name) for name in uses if name not in ("inputs", "job"))
    return dump([spec.action, spec.input, spec.when]), *values
