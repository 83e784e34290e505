"""Turn a move's calls into checked nodes. A call that cannot run gets an error as its result.

Calls side by side are a graph of depth one, and their arguments are plain text. A call of `plan`
brings a graph of any depth, whose nodes refer to one another.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count, takewhile

from pentabus.agents.models.protocol.tool_calls import mend_arguments
from pentabus.agents.planner.references import check_references, with_text_escaped
from pentabus.agents.planner.strategies import Policy
from pentabus.agents.planner.tools import CALL_TOOL, OWN, PLAN, READ_RESULT
from pentabus.agents.planner.turns.hooks import is_guarded
from pentabus.agents.planner.turns.memo import Observation
from pentabus.agents.planner.turns.past import Round
from pentabus.agents.planner.turns.state import AgentState
from pentabus.shared.catalog import check_call
from pentabus.shared.errors import InputError
from pentabus.shared.messages import Expand
from pentabus.shared.plan import RESERVED, Node
from pentabus.shared.plans.graph import check_plan
from pentabus.shared.plans.references import escaped
from pentabus.shared.plans.workflows import PROGRAM
from pentabus.shared.plumbing.validation import Strict, validate
from pentabus.shared.users import is_guest
from pentabus.shared.values import Json, kind_of, nests_deeper

_FIELDS = {"name": "action", "arguments": "input"}  # as models are trained to write a call


class _Nodes(Strict):
    nodes: list[Node]


@dataclass
class _Ids:
    """The ids that an agent's final rounds have used."""

    rounds: int = 0
    used: set[str] = field(default_factory=set)
    first_free: dict[str, int] = field(default_factory=dict)  # by stem

    def add(self, rounds: list[Round]) -> None:
        self.used |= _ids_in(rounds[self.rounds :])
        self.rounds = max(self.rounds, len(rounds))

    def free(self, tool: str) -> Iterator[str]:
        """Name a call after its tool: `ls`, `ls_2`."""
        stem = re.sub(r"\W|^\d", "_", tool[:64] or "call", flags=re.ASCII)
        for number in count(self.first_free.setdefault(stem, 1)):
            if (id := stem if number == 1 else f"{stem}_{number}") not in self.used:
                yield id
            elif number == self.first_free[stem]:
                self.first_free[stem] += 1


class Graph:
    def __init__(self, state: AgentState, policy: Policy, by_model: bool = True) -> None:
        self.calls: list[Observation] = []  # as the turn's memo keeps them
        self.started: dict[str, Node] = {}  # while the plan was streaming
        self.last: str | None = None  # the id of the last node that was listed
        self.is_cut_short = False
        self._state, self._policy, self._by_model = state, policy, by_model
        self._past, self._latest = state.kept(_Ids), _ids_in(state.rounds[-1:])
        self._past.add(state.rounds[:-1])
        self._nodes: dict[str, Node] = {}
        self._streamed: list[Json] = []

    @cached_property
    def _finished(self) -> dict[str, Node]:
        planned = self._state.snapshot.planned(self._state.owner).items()
        return {id: node.definition.node for id, node in planned if node.state.status == "done"}

    @property
    def may_start_early(self) -> bool:
        """Nothing may have to see a node first, and a turn that then fails must lose no route."""
        state, policy = self._state, self._policy
        watched = policy.watch or policy.most_nodes or state.memo.route is not None
        return (
            policy.may_plan
            and PLAN.name not in state.catalog
            and not (watched or is_guarded(state))
        )

    def start_early(self, value: Json) -> list[Node]:
        """Take a streaming plan's next node. Return it if it can do no harm, whatever follows.

        Raise an InputError if its meaning may depend on what follows.
        """
        self._streamed.append(value)
        *_, node = nodes = self._read(self._streamed, complete=False)
        if node in self._kept(nodes):
            return []
        before = {earlier.id: earlier for earlier in nodes[:-1]}
        [one] = check_plan([node], self._state.catalog, before)
        check_references(node, before, self._state)
        ready = {*self.started, *(kept.id for kept in self._kept(nodes))}.issuperset(one.after)
        if node.id in before or not ready or node.save_as or node.approval or "vars" in one.uses:
            return []
        if node.action is None or not self._state.catalog[node.action].read_only:
            return []
        self.started[node.id] = node
        return [node]

    def expand(self, calls: list[Observation]) -> Expand:
        """Plans come first, so that their nodes have the ids that they started under."""
        self.calls = [replace(call) for call in calls]
        for call in sorted(self.calls, key=lambda call: not self._is_plan(call)):
            try:
                self._add(call)
            except InputError as error:
                call.error = str(error)
            call.id = call.id or self._name(call.tool, self._taken())
        refused = any(call.error for call in self.calls)
        nodes = list(self._nodes.values())
        return Expand(nodes, again=True, watch=self._policy.watch, refused=refused)

    def _is_plan(self, call: Observation) -> bool:
        return call.tool == PLAN.name and PLAN.name not in self._state.catalog

    def _add(self, call: Observation) -> None:
        state, policy = self._state, self._policy
        if call.error:
            return
        if call.tool == CALL_TOOL.name and call.tool not in state.catalog:
            self._check(call, OWN)
            call.tool, call.arguments = call.arguments["name"], call.arguments["arguments"]
        if not policy.may_call and call.tool != READ_RESULT.name:
            raise InputError("no more calls can run; reply with what you have")
        if self._is_plan(call) and policy.may_plan:
            self._add_plan(call)
        elif policy.in_code:
            self._add_node(call, "program", None)
        elif call.tool in state.catalog:
            call.arguments = self._fitted(call.tool, call.arguments)
            self._check(call, state.catalog)
            self._add_node(call, call.tool, "continue")
        else:
            own = {name: tool for name, tool in OWN.items() if name != PLAN.name}
            self._check(call, {**state.catalog, **own} if self._by_model else state.catalog)
            if call.tool == READ_RESULT.name:
                call.arguments = {**call.arguments, "offset": _offset(call.arguments)}

    def _check(self, call: Observation, catalog: Json) -> None:
        limits = self._state.settings.limits
        if not isinstance(call.arguments, dict):
            raise InputError(f"the arguments must be an object, got {kind_of(call.arguments)}")
        if nests_deeper(call.arguments, limits.nesting):
            call.arguments = {}
            raise InputError(limits.exceeded("the arguments nest too deeply", "nesting"))
        check_call(catalog, call.tool, call.arguments, resolved=True)

    def _add_node(self, call: Observation, stem: str, on_failure: Json) -> None:
        call.id = self.last = self._name(stem, self._taken())
        action, given = PROGRAM if self._policy.in_code else call.tool, escaped(call.arguments)
        self._nodes[call.id] = Node(id=call.id, action=action, input=given, on_failure=on_failure)
        call.arguments = None  # the node has them

    def _add_plan(self, call: Observation) -> None:
        given = call.arguments if isinstance(call.arguments, dict) else {}
        if not (values := given.get("nodes") or given.get("calls")) or type(values) is not list:
            raise InputError("input.nodes must be a list of at least one node")
        listed = self._read(values, complete=True)
        nodes = listed[len(self._kept(listed)) :]
        if twice := next((node.id for node in nodes if node.id in self._nodes), None):
            raise InputError(f'two nodes have the id "{twice}"')
        known = self._finished | self._nodes
        checked = check_plan(nodes, self._state.catalog, known)
        known |= {node.id: node for node in nodes}
        for node in nodes:
            check_references(node, known, self._state)
        if (most := self._policy.most_nodes) and len(nodes) > most:
            first = sorted(checked, key=lambda one: -one.rank)[:most]  # each before its dependants
            nodes, self.is_cut_short = [one.node for one in first], True
        self._nodes |= {node.id: node for node in nodes}
        self.last, call.nodes, call.arguments = listed[-1].id, [node.id for node in listed], None
        call.kept = [node.id for node in self._kept(listed)]

    def _kept(self, nodes: list[Node]) -> list[Node]:
        """A replan may begin with nodes that have finished. They do not run again."""
        if self._state.request.get("cause") != "failed":
            return []
        return list(takewhile(lambda node: self._finished.get(node.id) == node, nodes))

    def _read(self, values: list[Json], *, complete: bool) -> list[Node]:
        limits = self._state.settings.limits
        if len(values) > limits.nodes:
            raise InputError(limits.exceeded(f"it has {len(values):,} nodes", "nodes"))
        if nests_deeper(values, limits.nesting):
            raise InputError(limits.exceeded("it nests too deeply", "nesting"))
        fields, taken = [], set[str]()
        for value in values:
            if isinstance(value, dict):
                # Servers that enforce a schema strictly write null for each field that is left out.
                value = {_FIELDS.get(k, k): v for k, v in value.items() if v not in (None, {})}
                if isinstance(action := value.get("action"), str):
                    value["id"] = value.get("id") or self._name(action, taken)
                    if given := self._fitted(action, value.get("input", {})):
                        value["input"] = given
                taken.add(str(value.get("id")))
            fields.append(value)
        if complete:
            fields = with_text_escaped(fields, {*self._finished, *self._nodes}, self._state)
        elif with_text_escaped(fields[-1:], taken, self._state) != fields[-1:]:
            raise InputError("it may refer to a node that is still to come")
        nodes = validate(_Nodes, {"nodes": fields}).nodes
        if self._by_model and is_guest(self._state.snapshot.spec.user):
            _check_nothing_shared(nodes)
        return nodes

    def _fitted(self, name: str, arguments: Json) -> Json:
        """Fit a model's arguments to the types of the tool's schema."""
        if not (self._by_model and (tool := self._state.catalog.get(name))):
            return arguments
        arguments = mend_arguments(arguments, tool.parameters)
        computes = tool.built_in and name == "compute" and isinstance(arguments, dict)
        if computes and "/" in str(arguments.get("expression")):
            return {"true_division": True, **arguments}  # a model's default; in CEL, 7 / 2 is 3
        return arguments

    def _taken(self) -> set[str]:
        return {*self.started, *(call.id for call in self.calls)}

    def _name(self, tool: str, taken: set[str]) -> str:
        used = (self._latest, self._nodes, RESERVED, taken)
        return next(id for id in self._past.free(tool) if not any(id in ids for ids in used))


def _check_nothing_shared(nodes: list[Node]) -> None:
    for node in nodes:
        if node.locks or (node.save_as or "").startswith("fleet."):
            raise InputError(
                f'node "{node.id}": all users share locks and the fleet\'s variables, so you may '
                "not use them; order the nodes with depends_on"
            )
        _check_nothing_shared(node.plan or [])


def _ids_in(rounds: list[Round]) -> set[str]:
    return {id for round in rounds for id in (*round.nodes, *(c.id for c in round.turn.calls))}


def _offset(arguments: dict[str, Json]) -> int:
    try:
        start = int(float(arguments.get("offset") or 0))
    except (ValueError, OverflowError):  # "nan" and "inf" pass for numbers
        start = -1
    if start < 0:
        raise InputError("input.offset must be a whole number, 0 or more")
    return start
