"""`Wire`: how a transcript becomes a request, and an answer a move."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from pentabus.agents.models.media import media_of
from pentabus.agents.models.request import Answer, Listener, ModelCall
from pentabus.agents.models.text import Message, count_tokens
from pentabus.agents.planner.strategies import Policy
from pentabus.agents.planner.transcript import Move, Transcript
from pentabus.agents.planner.turns.memo import Entry
from pentabus.agents.planner.turns.state import AgentState
from pentabus.shared.catalog import Catalog, ToolSpec
from pentabus.shared.snapshot import StoredNode


@dataclass
class _Sent:
    form: object = None
    entries: list[Entry] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)
    places: dict[str, int] = field(default_factory=dict)


class Wire(ABC):
    in_json = False
    is_stateless = False  # it writes an entry the same way in every turn, whatever came before

    def __init__(self, state: AgentState, policy: Policy) -> None:
        self.state, self.policy = state, policy

    @abstractmethod
    def cost(self, tool: ToolSpec) -> int:
        """The tokens that describing a tool takes."""

    @abstractmethod
    def system(self, offered: Catalog, instructions: list[str]) -> str: ...

    @abstractmethod
    def messages(self, entries: list[Entry], offered: Catalog) -> Iterator[Message]:
        """Write each entry. A wire that `is_stateless` may be given only the new ones."""

    @abstractmethod
    def read(self, call: ModelCall, answer: Answer, offered: Catalog) -> Move: ...

    def fixed_tokens(self, system: str, offered: Catalog) -> int:
        return 40 + count_tokens(system)

    def call(
        self, system: str, offered: Catalog, transcript: Transcript, listener: Listener
    ) -> ModelCall:
        state, agent = self.state, self.state.agent
        messages, places = self._request(system, offered, transcript.entries)
        first = int(bool(system))
        # An image stays after the result that brought it, until that is folded away.
        files = [
            (media, places.get(self._origin(node), first if media.needed else -1))
            for media, node in media_of(state.snapshot.within(state.owner))
        ]
        most = state.memo.window and state.model.output_within(state.window)
        call = ModelCall(agent.model, messages, agent.temperature.planning, max_tokens=most)
        return replace(
            call,
            listener=listener,
            reasoning=agent.reasoning,
            media=[media for media, place in files if place >= 0],
            media_places=[place for _, place in files if place >= 0],
            tokens=transcript.tokens,
        )

    def _request(
        self, system: str, offered: Catalog, entries: list[Entry]
    ) -> tuple[list[Message], dict[str, int]]:
        """Return the messages, and the place of each origin. The last turn's are used again."""
        sent, form = self.state.kept(_Sent), (type(self), system, bool(offered))
        if not (
            self.is_stateless and sent.form == form and entries[: len(sent.entries)] == sent.entries
        ):
            opening = [Message(role="system", content=system)] * bool(system)
            sent = self.state.notes[_Sent] = _Sent(form, [], opening)
        messages, new = sent.messages, entries[len(sent.entries) :]
        for entry, message in zip(new, self.messages(new, offered), strict=True):
            # Some chat templates refuse two messages in a row from one side.
            if messages and _are_one_sides_words(messages[-1], message):
                text = f"{messages[-1]['content']}\n\n{message['content']}"
                messages[-1] = {**messages[-1], "content": text}
            else:
                messages.append(message)
            sent.places[entry.origin] = len(messages) - 1
        sent.entries = list(entries)
        return list(messages), sent.places

    def _origin(self, node: StoredNode) -> str:
        snapshot = self.state.snapshot
        while node.definition.parent != self.state.owner:
            node = snapshot.nodes[node.definition.parent]
        job = snapshot.record.id
        return job if node.kind == "look" else f"{job}/{node.definition.round}"


def as_words(entry: Entry) -> Message:
    """Write an entry for a model that is sent no native calls."""
    if entry.role == "tool":
        return Message(role="user", content=f"{entry.tool} returned: {entry.content}")
    calls = [f"{call.name} {call.arguments}" for call in entry.calls]
    return Message(role=entry.role, content=entry.content or "\n".join(calls))


def _are_one_sides_words(first: Message, second: Message) -> bool:
    has_calls = "tool_calls" in first or "tool_calls" in second
    return first["role"] == second["role"] != "tool" and not has_calls
