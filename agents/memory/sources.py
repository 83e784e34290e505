"""Tell whether a sentence is what a person said, or may have come from a tool.

A model that has read a web page cannot be trusted to say so. So this compares words.
"""

import re
from dataclasses import dataclass, field
from typing import Self

from pentabus.agents.attempt import Attempt
from pentabus.agents.memory.facts import Source
from pentabus.agents.memory.text.words import words
from pentabus.agents.models.text import as_text
from pentabus.agents.planner.turns.findings import findings_of
from pentabus.agents.planner.turns.state import AgentState
from pentabus.shared.records import ROOT
from pentabus.shared.settings import Settings
from pentabus.shared.values import load

NEGATION = re.compile(r"(?i)\b(?:no|not|never|without|cannot)\b|n['’]t\b|[不没别勿]")
_SUPPORT = 0.6  # the share of a sentence's words that must occur in its source
_FILLER_WORDS = frozenset(words("user wants prefers likes needs always 用户 希望 喜欢"))
_SENTENCE_END = re.compile(r"(?<=[.!?;])\s+|(?<=[。！？；\n])")
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_MOST_READ = 500_000  # characters of tools' text; more is taken to hold every word


@dataclass
class Sources:
    """The texts of a job so far."""

    said: list[str] = field(default_factory=list)  # by a person
    read: list[str] = field(default_factory=list)  # from tools and files

    @classmethod
    async def of(cls, attempt: Attempt, settings: Settings) -> Self:
        state, assignment = await AgentState.of(attempt, settings), attempt.assignment
        snapshot = state.snapshot
        own = snapshot.nodes[assignment.path].definition
        written = own.parent == ROOT and not own.round and "plan#1" not in snapshot.nodes
        if written and own.kind == "work" and {*(own.uses or ())} <= {"inputs", "job"}:
            return cls()  # whoever wrote the plan wrote this call
        found = cls([snapshot.spec.goal or "", *state.steering])
        found.said += (text for text, _ in state.conversation)
        found.read += (m.text for m in state.messages if m.role in ("assistant", "tool"))
        if any(call.tool != "remember" for job in state.earlier for call in job.calls):
            found.read += (job.reply for job in state.earlier)
            found.read += (call.result for job in state.earlier for call in job.calls)
        found.read += (memory["text"] for memory in state.memories if "source" in memory)
        if state.owner != ROOT:  # another model wrote its goal
            found.read.append(state.goal)
        if snapshot.inputs != "{}":
            found.read.append(snapshot.inputs)
        if "vars" in (own.uses or ()):
            found.read.append(as_text(await attempt.scope(["vars"])))
        look = snapshot.opening(state.owner, "look")
        if look and findings_of(snapshot, state.owner).files:
            found.read.append(look.output or "")
        for node in snapshot.nodes.values():
            if node.state.verdict == "answered":
                found.said.append(node.state.answer or "")
            elif node.kind == "work" and node.action != "remember" and node.state.ended_at:
                found.read.append(node.state.error or as_text(load(node.output or "null")))
        return found

    def source_of(self, text: str) -> Source:
        """A person's, if they said most of it, and the rest is not found in what was read."""
        said = "\n".join(self.said)
        if not supports(said, text) or (self.read and is_reversed(closest(said, text), text)):
            return "tool"
        if added := set(content_words(text)).difference(words(said)):
            # JSON's escapes would join a line's first word to an "n".
            read = "\n".join(self.read).replace("\\n", " ").replace("\\t", " ")
            if len(read) > _MOST_READ or not added.isdisjoint(words(read)):
                return "tool"
        return "person"


def supports(source: str, text: str) -> bool:
    """Say whether most of a sentence's words, and all of its numbers, occur in the source."""
    claimed = set(content_words(text))
    enough = len(claimed.intersection(words(source))) >= _SUPPORT * len(claimed) > 0
    return enough and _numbers(text) <= _numbers(source)


def closest(source: str, text: str) -> str:
    """Return the sentence of the source that has most of the text's words."""
    claimed = set(content_words(text))
    return max(_SENTENCE_END.split(source), key=lambda s: len(claimed.intersection(words(s))))


def is_reversed(sentence: str, text: str) -> bool:
    return bool(NEGATION.search(sentence)) != bool(NEGATION.search(text))


def content_words(text: str) -> list[str]:
    return [word for word in words(NEGATION.sub(" ", text)) if word not in _FILLER_WORDS]


def _numbers(text: str) -> set[str]:
    return {number.replace(",", "") for number in _NUMBER.findall(text)}
