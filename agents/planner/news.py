"""Add to the transcript all that has happened since the model's last move.

That is the results of its calls, a refusal, the Evaluator's feedback and the user's messages. At
the first turn it is the goal, and what came before it. All of it passes the user's filters.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

from pentabus.agents.models.text import clip
from pentabus.agents.planner import opening, results
from pentabus.agents.planner.transcript import Move, Transcript
from pentabus.agents.planner.trimming import cut_result
from pentabus.agents.planner.turns.hooks import Filters
from pentabus.agents.planner.turns.memo import Entry, Observation
from pentabus.agents.planner.turns.past import EarlierJob, Round
from pentabus.agents.planner.turns.state import AgentState
from pentabus.shared.plans.chat import ChatMessage
from pentabus.shared.values import load

T = TypeVar("T")

_SAID_TOKENS = 300  # of a person's words, that outlast a compaction


class News:
    def __init__(self, state: AgentState, transcript: Transcript, show: Filters) -> None:
        self._state, self._transcript, self._show = state, transcript, show
        self._job = state.snapshot.record.id

    async def add(self, note: str) -> None:
        state = self._state
        shown = _last(state.rounds, lambda round: bool(round.memo.added))
        if shown is None:
            await self._add_opening()
        for round in state.rounds[shown:]:
            await self._add_round(round)
        for text in state.memo.steering:
            await self._add_words(text)
        if note:
            self._transcript.add(Entry("user", note))

    async def _add_opening(self) -> None:
        state = self._state
        shown = _last(state.earlier, lambda job: any(memo.added for memo in job.memos))
        for job in state.earlier[shown:]:
            await self._add_earlier(job)
        for message in state.messages:
            await self._add_message(message)
        files = opening.files(state)
        state.memo.seen = files.seen
        task = await opening.task(state, self._show, files.text)
        said = clip(await self._show(state.goal), _SAID_TOKENS)
        self._transcript.add(Entry("user", task, said=said, origin=self._job))

    async def _add_round(self, round: Round) -> None:
        """A round that no transcript has is a written plan, or was not a model's work."""
        turn, origin = round.turn, f"{self._job}/{round.number}"
        calls, others = turn.calls, dict(round.nodes)
        if not round.memo.added:
            await self._add_refusal(round.feedback)
            calls = round.calls
            if calls or turn.text:
                await self._add_move(Move(turn.text, calls, reasoning=turn.reasoning))
        for call in calls:
            for id in (call.id, *(call.nodes or ())):
                others.pop(id, None)
        found = [await results.of_call(self._state, round, call, self._show) for call in calls]
        self._add_results(calls, found, origin)
        if others:  # they started while a reply was streaming that then proved to be no plan
            started = Observation("", "", nodes=list(others))
            text = await results.of_call(self._state, round, started, self._show)
            self._transcript.add(Entry("user", clip(text, self._state.room // 4)))
        await self._add_refusal(turn.objection)
        if self._state.snapshot.spec.conversation:
            self._state.memo.seen += results.files_seen(self._state, round)

    async def _add_earlier(self, job: EarlierJob) -> None:
        """Add what the conversation's transcript lacks of a job: its end, or all of it."""
        last = next((memo for memo in reversed(job.memos) if memo.added), None)
        calls = last.turn.calls if last and last.turn else job.calls
        if last is None:
            await self._add_words(job.goal)
            if calls:
                await self._add_move(Move(calls=calls))
        found = [await self._show(results.of_earlier(job, call)) for call in calls]
        self._add_results(calls, found, f"{job.id}/end")
        if calls or last is None or job.stored["status"] != "done":
            await self._add_move(Move(job.reply))

    async def _add_message(self, message: ChatMessage) -> None:
        if message.role == "user":
            await self._add_words(message.text)
        elif message.role == "assistant":
            calls = [
                Observation("", call.function.name, load(call.function.arguments), call_id=call.id)
                for call in message.tool_calls or ()
            ]
            await self._add_move(Move(message.text, calls))
        elif message.role == "tool":
            id, text = message.tool_call_id or "", await self._show(message.text)
            asked = (c for e in reversed(self._transcript.entries) for c in e.calls if c.id == id)
            self._transcript.add(Entry("tool", text, call_id=id, tool=next(asked).name, id=id))

    async def _add_move(self, move: Move) -> None:
        """Add a move that this model did not make, and so has not seen."""
        move.text = await self._show(move.text)
        move.calls = [await results.with_shown_arguments(call, self._show) for call in move.calls]
        self._transcript.add_move(move)

    def _add_results(self, calls: list[Observation], texts: list[str], origin: str) -> None:
        """Answer the calls of the last move. Short results leave their room to the longer ones."""
        if not calls:
            return
        state, transcript = self._state, self._transcript
        tokens, job = (state.aim - transcript.fixed_tokens) // 3, origin.rpartition("/")[0]
        entries = [
            Entry("tool", text, call_id=sent.id or "", tool=sent.name, origin=origin)
            for sent, text in zip(transcript.entries[-1].calls, texts, strict=True)
        ]
        for done, at in enumerate(sorted(range(len(calls)), key=lambda at: len(texts[at]))):
            entries[at].id = results.id_of(state, job, calls[at].id)
            entries[at] = cut_result(entries[at], tokens // (len(calls) - done))
            tokens -= entries[at].tokens
        for entry in entries:
            transcript.add(entry)

    async def _add_words(self, text: str) -> None:
        text = await self._show(text)
        self._transcript.add(Entry("user", text, said=clip(text, _SAID_TOKENS)))

    async def _add_refusal(self, text: str) -> None:
        if text:
            self._transcript.add(Entry("user", clip(await self._show(text), self._state.room // 4)))


def _last(items: Sequence[T], holds: Callable[[T], bool]) -> int | None:
    return next((at for at in reversed(range(len(items))) if holds(items[at])), None)
