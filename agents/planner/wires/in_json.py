"""The second wire: each move is JSON, to which a server with a grammar holds the model.

Small models use it most, and take whatever is put before them. So the prompt names only what the
look has found a use for.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from pentabus.agents.models.protocol.tool_calls import ToolCall
from pentabus.agents.models.request import Answer, Listener, ModelCall
from pentabus.agents.models.text import Message, clip, count_tokens, prompt_file
from pentabus.agents.planner.tools import CALL_TOOL, FIND_TOOLS, PLAN, READ_RESULT, is_open
from pentabus.agents.planner.transcript import Move, Transcript
from pentabus.agents.planner.turns.findings import Findings, findings_of
from pentabus.agents.planner.turns.memo import Entry
from pentabus.agents.planner.wires.decision import WRITE, move_in_json
from pentabus.agents.planner.wires.grammar import move_schema
from pentabus.agents.planner.wires.rows import as_rows
from pentabus.agents.planner.wires.signatures import signature
from pentabus.agents.planner.wires.wire import Wire, as_words
from pentabus.shared.catalog import Catalog, ToolSpec
from pentabus.shared.values import dump, load

_RULE = re.compile(r"(?m)^(?:if (\w+): )?(.*)$")  # a line of a prompt, and when it applies
_ARGUMENT_TOKENS = 40
_GOAL_TOKENS = 120
_SHORT_FILE = 2000  # characters. A file this short is written again whole, and not edited
# After a change the goal is not said again, since a model would then do it again.
_CHANGED = "If the goal is reached, reply. If not, make the call that is missing."
_GO_ON = "If that is done, reply. If not, make the call that is missing."
_ANSWER = "If the results give the answer, reply with it. If not, make the call that is missing."


class JsonWire(Wire):
    in_json = True

    def cost(self, tool: ToolSpec) -> int:
        return count_tokens(signature(tool))

    def system(self, offered: Catalog, instructions: list[str]) -> str:
        kind = "on_tables" if self._is_on_tables(offered) else "on_texts"
        rules = prompt_file(f"planner/prompts/{kind if self._is_on_files else 'in_json'}.md")
        listed = sorted(self._listed(offered).values(), key=lambda tool: tool.built_in)
        holds = {"": True, "can_write": _can_write(offered), "has_tools": bool(listed)}
        lines = [line for condition, line in _RULE.findall(rules) if holds[condition]]
        lines += ["", "Tools:", *map(signature, listed)] * bool(listed)
        return "\n\n".join(["\n".join(lines), *instructions])

    def messages(self, entries: list[Entry], offered: Catalog) -> Iterator[Message]:
        """A move's last result ends with a reminder of what to do next."""
        calls: list[ToolCall] = []  # of the latest move
        goal, has_changed = "", False  # the user's latest words, and whether a write followed
        for entry in entries:
            if entry.role == "user":
                if entry.said:
                    goal, has_changed = entry.said, False
                yield as_words(entry)
            elif entry.role == "tool":
                tool, text = self.state.catalog.get(entry.tool), _result(entry, calls)
                has_changed |= bool(tool and not tool.read_only)
                if calls and calls[-1].id == entry.call_id:
                    text += f"\n\n{_CHANGED if has_changed else self._reminder(goal, offered)}"
                yield Message(role="user", content=text)
            else:
                calls = entry.calls
                yield Message(role="assistant", content=entry.written or _move(entry))

    def call(
        self, system: str, offered: Catalog, transcript: Transcript, listener: Listener
    ) -> ModelCall:
        state, sql = self.state, self._is_on_tables(offered)
        usable = self._usable(offered, transcript)
        has_failed = bool(state.calls and state.calls[-1].error) or "feedback" in state.request
        is_named = any(file.named and file.tables for file in self._findings.files)
        must_read = is_named and "query" in usable and not (state.calls or self.policy.note)
        reply = {"type": "string"} if state.output_schema is None else state.output_schema
        short_forms = ["sql"] * sql + [WRITE] * (_can_write(offered) and not must_read)
        schema = move_schema(
            usable,
            None if must_read else reply,
            short_forms if self.policy.may_call else [],
            thinks=has_failed or not (sql or (self._is_on_files and not state.calls)),
            may_give_up=has_failed or not state.calls,  # else a reply can say what was not found
        )
        return replace(super().call(system, offered, transcript, listener), schema=schema)

    def read(self, call: ModelCall, answer: Answer, offered: Catalog) -> Move:
        move = move_in_json(self.state, self.policy, answer)
        move.written = "" if move.fault and answer.cut else answer.text
        return move

    @cached_property
    def _findings(self) -> Findings:
        return findings_of(self.state.snapshot, self.state.owner)

    @property
    def _is_on_files(self) -> bool:
        """All that there is to work with is in view, and a thought would lead away from it."""
        found, in_chat = self._findings, self.state.snapshot.spec.conversation
        return bool(found.files) and not (
            self.state.has_own_tools or found.has_addresses or in_chat
        )

    def _is_on_tables(self, offered: Catalog) -> bool:
        """A model writes better SQL as a move of its own than as a call's argument."""
        has_query = "query" in offered and offered["query"].built_in
        return self._is_on_files and bool(self._findings.tables) and has_query

    def _listed(self, offered: Catalog) -> Catalog:
        """`read_result` and `call_tool` are described by the results that call for them."""
        state, found = self.state, self._findings
        unlisted = [READ_RESULT, CALL_TOOL, *[offered.get("query")] * self._is_on_tables(offered)]
        if _can_write(offered):
            unlisted.append(offered["write_file"])
            is_short = all(f.tables or f.characters < _SHORT_FILE for f in found.files)
            if self._is_on_files and is_short and not found.has_other_texts:
                unlisted += map(offered.get, ("append_file", "edit_file", "read_file"))
        if FIND_TOOLS.name in offered:  # the room is short
            hides_own = any(not (t.built_in or n in offered) for n, t in state.catalog.items())
            unlisted += [FIND_TOOLS] * (not (hides_own or is_open(state, found)))
            unlisted += [PLAN] * (not state.inputs)
        return {name: tool for name, tool in offered.items() if tool not in unlisted}

    def _usable(self, offered: Catalog, transcript: Transcript) -> Catalog:
        usable = dict(self._listed(offered)) if self.policy.may_call else {}
        if usable.get(PLAN.name) is PLAN and not self.policy.may_plan:
            del usable[PLAN.name]
        if self.policy.may_call and "query" in offered:
            usable["query"] = offered["query"]
        if FIND_TOOLS.name in usable and any(e.tool == FIND_TOOLS.name for e in transcript.entries):
            usable[CALL_TOOL.name] = CALL_TOOL
        if any(entry.cut for entry in transcript.entries):
            usable[READ_RESULT.name] = offered[READ_RESULT.name]
        return usable

    def _reminder(self, said: str, offered: Catalog) -> str:
        goal = f"The goal is: {clip(said, _GOAL_TOKENS)}"
        if self._is_on_files and _can_write(offered) and (missing := self._findings.missing):
            move = dump({"next": {WRITE: missing[0]}})
            return (
                f"{goal}\nNothing is in {missing[0]} yet. If the goal asks for that, reply {move}"
            )
        return f"{goal}\n{_ANSWER if self._is_on_files else _GO_ON}"


def _move(entry: Entry) -> str:
    calls = [{"name": call.name, "arguments": load(call.arguments)} for call in entry.calls]
    return dump({"next": {"calls": calls} if calls else {"reply": entry.content}})


def _result(entry: Entry, calls: list[ToolCall]) -> str:
    """This wire has no ids, so results that came together are told apart by their arguments."""
    given = next((call.arguments for call in calls if call.id == entry.call_id), "")
    name = f"{entry.tool} {clip(given, _ARGUMENT_TOKENS)}" if len(calls) > 1 else entry.tool
    return f"{name} returned:{as_rows(entry.content) or ' ' + entry.content}"


def _can_write(offered: Catalog) -> bool:
    return "write_file" in offered and offered["write_file"].built_in
