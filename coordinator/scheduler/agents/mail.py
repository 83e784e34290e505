"""Messages between peers: the nodes of one plan. Each mailbox is one of the job's variables."""

from pentabus.coordinator.scheduler.runs import JobRun, NodeRun
from pentabus.coordinator.scheduler.state import State
from pentabus.shared.errors import InputError, suggest
from pentabus.shared.values import JsonText, dump, load, shorten

_MOST_UNREAD = 1000


def peer_of(node: NodeRun) -> NodeRun:
    """Whose mail a call sends and receives: its agent's, or else its outermost node's."""
    above = list(node.lineage())[:-1]
    return next((n for n in above if n.goal), above[-1])


def post(sender: NodeRun, to: str, text: JsonText) -> tuple[str, JsonText]:
    """Return the variable of a peer, named by its id or its agent, with one more message in it."""
    own = peer_of(sender)
    peers = [n for n in own.job.nodes[own.definition.parent].family.children if not n.internal]
    peers = [n for n in peers if n is not own and n.definition.round == own.definition.round]
    found = [n for n in peers if _name(n) == to] or [n for n in peers if n.spec.action == to]
    if len(found) != 1:
        names = [_name(peer) for peer in peers]
        raise InputError(f'"{shorten(to, 80)}" does not name one peer{suggest(to, names)}')
    if found[0].ended:
        raise InputError(f'"{to}" has finished, and reads no more messages')
    box = _box(found[0])
    unread = load(own.job.variables.get(box, "[]"))
    if len(unread) >= _MOST_UNREAD:
        raise InputError(f'"{to}" has {_MOST_UNREAD:,} unread messages, which is the most')
    return box, dump([*unread, {"from": _name(own), "text": load(text)}])


def collect(state: State, node: NodeRun) -> bool:
    """Hand a waiting call its oldest message, if it has one."""
    job, box = node.job, _box(peer_of(node))
    if not (unread := load(job.variables.get(box, "[]"))):
        state.listening.setdefault(job, {})[node] = None
        return False
    node.state.answer = dump(unread.pop(0))
    job.variables[box] = state.out.variables[job, box] = dump(unread)
    return True


def stranded(state: State, job: JobRun) -> list[NodeRun]:
    """The calls that wait for a message, once nothing is left in the job that could send one."""
    listeners = {node: None for node in state.listening.pop(job) if node.state.needs == "message"}
    if not listeners or job.ended:
        return []
    state.listening[job] = listeners
    if job.attempts or any(_will_move(state, node) for node in job.nodes.values()):
        return []
    return list(listeners)


def _will_move(state: State, node: NodeRun) -> bool:
    own = node.state
    if own.needs == "locks" and own.hold:
        return any(h.job != node.job.id for h in state.locks.blockers(state.locks.holds[own.hold]))
    return bool(node.queue) or own.needs not in (None, "message")


def _name(peer: NodeRun) -> str:
    """Its id, though its path differs if an earlier plan used that too. An item has an index."""
    index = peer.definition.index
    return peer.spec.id if index is None else f"{peer.spec.id}[{index}]"


def _box(peer: NodeRun) -> str:
    return f"mail:{peer.path}"
