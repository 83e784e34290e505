"""Calls that finished inside a for_each or a nested plan that then failed.

A new plan cannot name them, and will usually expand the same node again. Each equal call then
takes the earlier one's output, so a replan never repeats it.
"""

from pentabus.coordinator.scheduler.runs import Likeness, NodeRun
from pentabus.shared.values import dump


def take(node: NodeRun) -> NodeRun | None:
    """Return an earlier round's finished call that equals this node, and stands for no other."""
    owner = node.owner
    if owner is node.parent or not owner.group.round:
        return None
    family = owner.family
    if family.leftovers is None:
        family.leftovers = _collect(owner)
    equal = family.leftovers and (likeness := _likeness(node)) and family.leftovers.get(likeness)
    return equal.pop() if equal else None


def _collect(owner: NodeRun) -> dict[Likeness, list[NodeRun]]:
    taken = {node.state.kept_from for node in owner.subtree()}
    found: dict[Likeness, list[NodeRun]] = {}
    for top in owner.family.children:
        if top.definition.round < owner.group.round and top.state.status != "done":
            for node in top.subtree():
                done = node.state.status == "done" and node.path not in taken
                if done and (likeness := _likeness(node)):
                    found.setdefault(likeness, []).append(node)
    return found


def _likeness(node: NodeRun) -> Likeness | None:
    """What a call is made from. Equal texts give equal calls, unless a variable comes into it."""
    spec, uses = node.spec, node.definition.uses or ()
    if spec.action is None or spec.for_each is not None or "vars" in uses:
        return None
    values = (node.value_of(name) for name in uses if name not in ("inputs", "job"))
    return dump([spec.action, spec.input, spec.when]), *values
