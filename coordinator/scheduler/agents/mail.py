"""Messages between peers: the nodes of one plan. Each mailbox is one of the job's variables."""

from pentabus.coordinator.scheduler import endings
from pentabus.coordinator.scheduler.runs import JobRun, NodeRun
from pentabus.coordinator.scheduler.state import State
from pentabus.shared.errors import InputError, suggest
from pentabus.shared.messages import Wait, Write
from pentabus.shared.values import JsonText, dump, load, shorten

_MOST_UNREAD = 1000


def _peer_of(node: NodeRun) -> NodeRun:
    """The peer whose mailbox a call uses: its nearest agent, or else its outermost node."""
    above = list(node.lineage())[:-1]
    return next((n for n in above if n.goal), above[-1])


def send_mail(state: State, sender: NodeRun, writes: list[Write]) -> list[Write]:
    """Post the messages among a finished node's writes, and return the other writes."""
    job = sender.job
    for message in (write for write in writes if write.op == "send"):
        box, unread = _post(sender, message.name, message.value)
        job.variables[box] = state.out.variables[job, box] = unread
        state.agenda.extend(state.listening.get(job, ()))
        preview = shorten(message.value, endings.PREVIEW)
        state.emit("message.sent", sender, text=f"to {box.removeprefix('mail:')}", preview=preview)
    return [write for write in writes if write.op != "send"]


def _post(sender: NodeRun, to: str, text: JsonText) -> tuple[str, JsonText]:
    """Return the mailbox of a peer, named by its id or its agent, with one more message in it."""
    own = _peer_of(sender)
    peers = [n for n in own.job.nodes[own.definition.parent].family.children if n.kind == "work"]
    peers = [n for n in peers if n is not own and n.definition.round == own.definition.round]
    found = [n for n in peers if _name(n) == to] or [n for n in peers if n.spec.action == to]
    if len(found) != 1:
        names = [_name(peer) for peer in peers]
        raise InputError(f'"{shorten(to, 80)}" does not name one peer{suggest(to, names)}')
    if found[0].ended:
        raise InputError(f'"{to}" has finished, and reads no more messages')
    box = _mailbox(found[0])
    unread = load(own.job.variables.get(box, "[]"))
    if len(unread) >= _MOST_UNREAD:
        raise InputError(f'"{to}" has {_MOST_UNREAD:,} unread messages, which is the most')
    return box, dump([*unread, {"from": _name(own), "text": load(text)}])


def deliver_mail(state: State, node: NodeRun, wait: Wait) -> None:
    """Hand a waiting call its oldest message, if it has one."""
    job, box = node.job, _mailbox(_peer_of(node))
    if not (unread := load(job.variables.get(box, "[]"))):
        state.listening.setdefault(job, {})[node] = None
        return
    node.state.answer, wait.mail = dump(unread.pop(0)), False
    job.variables[box] = state.out.variables[job, box] = dump(unread)
    state.touch(node)


def end_stranded(state: State) -> bool:
    """End waits for mail that cannot come. Several peers escalate the job; a lone call fails."""
    changed = False
    for job in list(state.listening):
        stranded = _stranded(state, job)
        peers = list(dict.fromkeys(_peer_of(node).path for node in stranded))
        if len(peers) > 1:
            why = f"the peers {', '.join(peers)} all wait for a message from each other"
            endings.finish(state, job, "escalate", why)
        elif stranded:
            endings.fail(state, stranded[0], "no peer is left that could send a message")
        changed |= bool(stranded)
    return changed


def _stranded(state: State, job: JobRun) -> list[NodeRun]:
    """The calls that wait for a message, once nothing is left in the job that could send one."""
    listeners = {node: None for node in state.listening.pop(job) if node.state.needs == "message"}
    if not listeners or job.ended:
        return []
    state.listening[job] = listeners
    if job.attempts or any(_can_progress(state, node) for node in job.nodes.values()):
        return []
    return list(listeners)


def _can_progress(state: State, node: NodeRun) -> bool:
    own = node.state
    if own.needs == "locks" and own.hold:
        return any(h.job != node.job.id for h in state.locks.blockers(state.locks.holds[own.hold]))
    return bool(node.queue) or own.needs not in (None, "message")


def _name(peer: NodeRun) -> str:
    """A peer is named by its id, not its path, plus its index if it is a child of for_each."""
    index = peer.definition.index
    return peer.spec.id if index is None else f"{peer.spec.id}[{index}]"


def _mailbox(peer: NodeRun) -> str:
    return f"mail:{peer.path}"
