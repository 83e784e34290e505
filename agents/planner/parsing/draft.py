"""Parse a plan as it streams: start its read-only nodes early, then validate the whole plan."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from pentabus.agents.models.deltas import ReplyDeltas
from pentabus.agents.models.faults import Fault
from pentabus.agents.planner import calls
from pentabus.agents.planner.parsing import steps
from pentabus.agents.planner.parsing.decision import Decision, Namer, find_decision
from pentabus.agents.planner.parsing.mending import Mender
from pentabus.agents.planner.parsing.stream import NodeStream, repeats_itself
from pentabus.agents.planner.state import PlannerState
from pentabus.agents.planner.turns import Observation
from pentabus.agents.text import intent
from pentabus.shared.errors import InputError, suggest
from pentabus.shared.plan import Node
from pentabus.shared.plans import references
from pentabus.shared.plans.graph import check_plan
from pentabus.shared.plumbing.validation import Strict, validate
from pentabus.shared.values import Json, dump, load, nests_deeper

_MOST_EARLY_NODES = 200  # each costs a round trip, and a check against those before it


@dataclass(slots=True)
class Plan:
    """A model's decision, with its calls as checked nodes."""

    decision: Decision
    nodes: list[Node] = field(default_factory=list)  # those that are to run
    result: str | None = None  # the id of the last call
    tools: list[str] = field(default_factory=list)  # of all its calls, whether they run or not
    search: Observation | None = None  # a call of find_tools, which the Planner answers itself


class _Nodes(Strict):
    nodes: list[Node]


class Draft(ReplyDeltas):
    def __init__(
        self, state: PlannerState, early: bool, parse: Callable[[str], Decision] = find_decision
    ) -> None:
        super().__init__(state.attempt)
        self._state = state
        self._parse = parse
        self.added: dict[str, Node] = {}
        planned = state.snapshot.planned(state.owner).values()
        self.finished = {
            node.definition.node.id: node.definition.node
            for node in sorted(planned, key=lambda node: node.definition.order)
            if node.state.status == "done"
        }
        self._catalog = state.catalog
        self._mend = Mender(state, self.finished)
        self._inputs = load(state.snapshot.inputs)
        self._most_early = _MOST_EARLY_NODES if early else 0
        self._stream, self._namer = NodeStream(), Namer(self.finished, self._mend)

    async def hear(self, text: str) -> None:
        await super().hear(text)
        if repeats_itself(self._text):
            raise Fault("the query repeats one clause over and over; write a simple one", "mistake")
        if self._stream.ended or len(self.added) >= self._most_early:
            return
        objects = self._stream.feed(text)
        if self._stream.ended:  # the whole plan is here, and can still go back for repair
            return
        ready = []
        for node in filter(None, map(self._early_node, objects[:_MOST_EARLY_NODES])):
            self.added[node.id] = node
            ready.append(node)
        if ready:
            await self._state.attempt.add_nodes(ready)

    def restart(self) -> bool:
        self._stream, self._namer = NodeStream(), Namer(self.finished, self._mend)
        return super().restart() and not self.added

    def read(self, text: str) -> Plan:
        """Parse and validate the complete reply, or raise an InputError."""
        decision = self._parse(text)
        if not self.added and (search := calls.search_in(decision.calls, self._catalog)):
            return Plan(decision, search=search)
        listed = steps.with_unique_ids(
            self._nodes(decision.calls, Namer(self.finished, self._mend))
        )
        if decision.goes_on:
            if intent.means_all(self._state.goal):
                results = [call.output for call in self._state.calls]
                listed = steps.for_all_items(listed, results, self.finished, self._catalog)
            nodes = steps.new_calls(listed, self.finished, self._catalog)
        else:
            nodes = [node for node in listed if node != self.finished.get(node.id)]
        check_plan(nodes, self._catalog, finished=self.finished)
        by_id = self.finished | {node.id: node for node in nodes}
        for node in nodes:
            self._check_references(node, by_id)
        if changed := [name for name, node in self.added.items() if by_id.get(name) != node]:
            raise InputError(f'node "{changed[0]}" was started, and is not in the final plan')
        tools = [node.action for node in listed if node.action]
        if decision.goes_on:
            nodes = listed = steps.reads_first(nodes, self._catalog)
        return Plan(decision, nodes, listed[-1].id if listed else None, tools)

    def _nodes(self, values: Sequence[Json], namer: Namer) -> list[Node]:
        limits = self._state.settings.limits
        if len(values) > limits.nodes:
            raise InputError(limits.exceeded(f"it has {len(values):,} nodes", "nodes"))
        if nests_deeper(values, limits.nesting):
            raise InputError(limits.exceeded("it nests too deeply", "nesting"))
        values = [namer.as_node(value) for value in values]
        return validate(_Nodes, {"nodes": values}).nodes

    def _early_node(self, value: Json) -> Node | None:
        """Return the node if running it can do no harm, whatever the rest of the plan says."""
        if not self._most_early:
            return None
        known = self.finished | self.added
        try:
            [node] = self._nodes([load(dump(value))], self._namer)
            [step] = check_plan([node], self._catalog, finished=known)
            self._check_references(node, known)
        except (InputError, ValueError):
            self._most_early = 0  # its id may yet change, and with it what later nodes refer to
            return None
        if node.action in steps.WRITERS:
            self._most_early = 0
        if node.action == "query" and not self._state.is_large_model:
            self._most_early = 0  # it may yet be sent back
            return None
        if node.action is None or node.save_as or node.approval or "vars" in step.uses:
            return None
        return node if self._catalog[node.action].read_only else None

    def _check_references(self, node: Node, nodes: Mapping[str, Node]) -> None:
        """Refuse a reference to a key that cannot exist: a repair is cheaper than a replan."""
        for reference in references.find([node.input, node.for_each]):
            if reference.name == "inputs" and node.when is None:
                try:
                    reference.follow({"inputs": self._inputs})
                except InputError as error:
                    raise InputError(f'node "{node.id}": {error}') from None
            source = nodes.get(reference.name)
            if not reference.steps or not source or source.for_each is not None:
                continue
            tool = self._catalog.get(source.action or "")
            returns = (tool and tool.returns) or {}
            key, keys = reference.steps[0], returns.get("properties", {})
            closed = keys and not returns.get("additionalProperties")
            if returns.get("type") in ("string", "number", "integer", "boolean"):
                fault = f"a {returns['type']}, with no parts; write ${{{{ {source.id} }}}}"
            elif closed and key not in keys:
                fault = f'no key "{key}"{suggest(str(key), keys)}'
            else:
                continue
            raise InputError(f'node "{node.id}": {reference}: {source.action} returns {fault}')
