"""Rate limits of tools. Calls that find no room wait in a line, which is served in order."""

from collections import deque

from pentabus.coordinator.scheduler.resources.rate_limits import RATE, Rate
from pentabus.coordinator.scheduler.runs import NodeRun
from pentabus.coordinator.scheduler.state import State
from pentabus.shared.messages import Reserve, Usage

_TOOL = "tool:"  # sets these apart from the rates of models


def admit(state: State, node: NodeRun, name: str, rpm: int) -> bool:
    if node.state.metered or (name not in state.throttled and _count(state, node, name, rpm)):
        return True
    if node not in state.in_line:
        state.in_line.add(node)
        state.throttled.setdefault(name, deque()).append(node)
    return False


def serve(state: State) -> None:
    """Let through those for which there is room by now, and forget the limits that are at rest."""
    for name, line in list(state.throttled.items()):
        while line:
            if (wait := line[0].state.wait) and wait.rate:  # it has not ended meanwhile
                if not _count(state, line[0], *wait.rate):
                    break
                state.agenda.append(line[0])
            state.in_line.remove(line.popleft())
        if not line:
            del state.throttled[name]
    for name in [n for n, r in state.rates.items() if n.startswith(_TOOL) and r.rests(state.now)]:
        del state.rates[name]
        state.out.fleet[f"rate:{name}"] = None


def _count(state: State, node: NodeRun, name: str, rpm: int) -> bool:
    rate = state.rates.setdefault(_TOOL + name, Rate())
    if not rate.has_room(Reserve(name, Usage(), rpm), state.now):
        return False
    rate.count(int(state.now), 1, 0)
    state.out.fleet[f"rate:{_TOOL}{name}"] = RATE.encode(rate).decode()
    node.state.metered = True
    state.touch(node)
    return True
