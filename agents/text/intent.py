"""Tell from its words whether a goal asks for a file to be written or changed.

This decides which tools a model is offered, and whether a reply with no file written goes back.
What a model may call is set by the allowlist alone.
"""

import re

# Only an imperative counts: "add a line", but not "what did we add" or "the change".
_ORDER = r"(?im)(?:^|[.,;:!?]\s|\b(?:and|then|please|also|now|just|[a-z]+ you|want to|need to) )\s*"
_CREATES = re.compile(
    rf"{_ORDER}(save|store|write|overwrite|export|create|make|put|produce|generate|copy|convert"
    r"|draft|start an?|set up an?)\b"
)
_DESTINATION = re.compile(r"(?i)\b(into|saved|written)\b")
_QUESTION_WORD = re.compile(r"(?i)\b(what|which|who|how|when|where|why|whether|if)\b")
_CHANGES = re.compile(
    rf"{_ORDER}(edit|fix|change|add(?! up)|append|insert|update|replace|remove|delete|rename|set"
    r"|correct|mark|bump|raise|lower|increase|turn|switch|sort|de-?dup\w*|swap|strip|uncomment"
    r"|comment out|take out|drop|enable|disable|tick|reorder|clean up|tidy)\b"
)
_ACTS = re.compile(
    rf"{_ORDER}(move|cancel|close|book|schedule|reschedule|refund|assign|reassign)\b"
)
_ASKS = re.compile(
    r"(?i)[?？]|\b(what|which|who|how|when|where|question|tell|show|give me|list|count|add up"
    r"|find|work out|calculate|summari[sz]e|explain|compare|look up|remind me|describe)\b"
)
_READS = re.compile(
    r"(?i)\b(count|add up|total|sum|average|find|look up|check|read|open|show|tell|explain"
    r"|summari[sz]e|what|which|how many|how much)\b"
)
_FILE_NAME = re.compile(r"\w\.[A-Za-z]\w{1,6}\b")
_ADDS = re.compile(r"(?i)\b(add|append|insert|put|end|bottom)\b")
_MAKES = re.compile(
    r"(?i)\b(create|add|new|make|schedule|book|send|write|set up|open|email|tell|notify)\b"
)
_ALTERS = re.compile(
    r"(?i)\b(update|change|rename|move|reassign|reschedule|cancel|delete|remove|close)\b"
)
_REMOVES = re.compile(
    r"(?i)\b(delet|remov|archiv|cancel|drop|purg|eras|destroy|terminat|revok|wip|discard)\w*"
)
_MAY_REMOVE = re.compile(
    r"(?i)\b(rid|clean|clear|tidy|prun|replac|swap|mov|resched|rotat|renew|clos|call off|stop|end"
    r"|retir|instead|off|out|away|undo|only|empty|free|reset|trash|bin|kill|un\w+)(e|es|ed|ing|s|ule)?\b"
)
_EXCEPTS = re.compile(
    r"(?i)\b(not|no|except|unless|but|otherwise|else|rest|others?|keep|leave|until|so)\b|n['’]t"
)
_REORDERS = re.compile(r"(?i)\b(sort|reorder|reverse|rewrite|reformat|translate)\b")
_COVERS = {
    "create": ("add", "make", "schedule", "book"),
    "delete": ("remove", "cancel"),
    "update": ("change", "set", "rename", "move", "mark", "assign", "reassign", "reschedule"),
}
_CONDITION = re.compile(r"(?i)\b(if|unless|whether|provided|in case)\b(?! (possible|you|needed))")
_QUOTED = re.compile(r"""(?s)(?<!\w)(['"]).{1,2000}?\1(?!\w)""")
_NOT_AN_END = (
    r"(?! (name|time|\d|two|three|four|five|ten|few|(day|week|month|quarter|year|\w+day)s?\b))"
)
_ENDS = {
    "latest": re.compile(rf"(?i)\b(latest|newest|most recent|last)\b{_NOT_AN_END}"),
    "earliest": re.compile(rf"(?i)\b(earliest|oldest|first|next|soonest)\b{_NOT_AN_END}"),
}
_FIGURE = re.compile(r"(?i)\b(how (many|much)|total|sum|count|average|mean|median|percent\w*)\b")


def creates(goal: str, names_a_missing_file: bool) -> bool:
    """The verbs are English. In any language, a missing file and no question suggest a write."""
    reads_it = _READS.search(goal) and len(_FILE_NAME.findall(goal)) == 1
    if _CREATES.search(goal) or (names_a_missing_file and not (is_question(goal) or reads_it)):
        return True
    # "Sum it up into a.md" is an order, and "how much goes into it" is not.
    return any(
        _DESTINATION.search(sentence)
        and not (is_question(sentence) or _QUESTION_WORD.search(sentence))
        for sentence in re.split(r"(?<=[.!?])\s+", goal)
    )


def changes(goal: str, names_a_text_file: bool) -> bool:
    return bool(_CHANGES.search(goal)) or (names_a_text_file and not _ASKS.search(goal))


def orders(goal: str) -> list[str]:
    """Return the verbs with which a goal orders a change."""
    return _CHANGES.findall(goal) + _ACTS.findall(goal)


def orders_to(goal: str, verb: str) -> bool:
    """Say whether a goal gives an order with a tool's verb, or with one that this verb covers."""
    verbs = "|".join([re.escape(verb), *_COVERS.get(verb.lower(), ())])
    return bool(re.search(rf"{_ORDER}({verbs})\b", _unquoted(goal)))


def orders_tool(goal: str, tool: str) -> bool:
    """Say whether a goal gives an order with the verb that a tool's name starts with."""
    return orders_to(goal, re.split(r"[_.-]|(?<=[a-z])(?=[A-Z])", tool)[0])


def has_one_order(goal: str) -> bool:
    last = re.split(r"(?<=[.!?])\s+", _unquoted(goal).strip())[-1]
    return len(orders(goal)) < 2 and not re.search(r"(?i)\b(and|then|so|because)\b|,", last)


def has_a_condition(goal: str) -> bool:
    return bool(_CONDITION.search(_unquoted(goal)))


def picked_end(goal: str) -> str | None:
    """Return "earliest" or "latest", if the goal picks one thing by its place in time."""
    ends = [end for end, cue in _ENDS.items() if cue.search(_unquoted(goal))]
    return ends[0] if len(ends) == 1 else None


def may_append(goal: str) -> bool:
    """Say whether the change could be lines at a file's end."""
    return bool(_ADDS.search(goal)) or not _CHANGES.search(goal)


def rewrites(goal: str) -> bool:
    return bool(_REORDERS.search(goal))


def keeps_everything(goal: str) -> bool:
    """Say whether a change only adds to a file or reorders it."""
    verbs = {verb.lower() for verb in _CHANGES.findall(goal)}
    return bool(verbs) and verbs <= {"add", "append", "insert", "sort"}


def asks_for_a_figure(goal: str) -> bool:
    return bool(_FIGURE.search(goal))


def asks_how_much(goal: str) -> bool:
    """Say whether the answer is a number, rather than the name that has the largest one."""
    return asks_for_one_figure(goal) and not re.search(
        r"(?i)\b(who|which|where|when|whether)\b", goal
    )


def asks_which(goal: str) -> bool:
    return bool(re.search(r"(?i)\b(who|which|what)\b", goal)) and not asks_for_a_figure(goal)


def is_question(goal: str) -> bool:
    return bool(re.search("[?？]", goal)) and not re.search(r"(?i)\b(can|could|would) you\b", goal)


def only_asks(goal: str) -> bool:
    """Say whether a goal is one question, with no order before or after it."""
    return is_question(goal) and goal.rstrip()[-1] in "?？" and not orders(goal)


def wants_an_answer(goal: str) -> bool:
    """Say whether a goal that asks for a file asks for something else as well."""
    return is_question(goal) or bool(re.search(r"(?i)\b(tell|show|let me know|then|also)\b", goal))


def wants_it_bare(goal: str) -> bool:
    """Say whether a goal asks for the answer with no words around it, as a script would."""
    what = "(answer|number|figure|name|value)"
    return bool(re.search(rf"(?i)\b((only|just) the {what}|{what} only)(?=\s*([.,;!)]|$))", goal))


def means_all(goal: str) -> bool:
    return bool(re.search(r"(?i)\b(all|any|anything|each|every|everything|whichever)\b", goal))


def picks_by_a_test(goal: str) -> bool:
    """Say whether a goal is about all items that pass a test, and about no others."""
    return means_all(goal) and not _EXCEPTS.search(goal)


def makes_something(goal: str) -> bool:
    return orders_to(goal, "create")


def picks_among_named(goal: str) -> bool:
    """Say whether a goal names some items, and is about those of them that pass a test."""
    return bool(re.search(r"(?i)\b(that one|whichever)\b", goal)) and not _EXCEPTS.search(goal)


def only_alters(goal: str) -> bool:
    """Say whether a goal asks for a change to something that exists, and for nothing new."""
    return bool(_ALTERS.search(goal)) and not _MAKES.search(goal)


def keeps(goal: str, tool: str) -> bool:
    """Say whether a tool is named for removing, and a goal plainly asks for another change."""
    removes = bool(_REMOVES.match(re.sub(r"(?=[A-Z])|_", " ", tool).strip()))
    other = _MAKES.search(goal) or _ALTERS.search(goal)
    return removes and bool(other) and not (_REMOVES.search(goal) or _MAY_REMOVE.search(goal))


def has_several_parts(goal: str) -> bool:
    more = r"(?i)\b(and|also|then),? (what|which|who|how|when|where|the|tell|give|show|list)\b"
    return goal.count("?") > 1 or bool(re.search(more, goal))


def asks_for_one_figure(goal: str) -> bool:
    return asks_for_a_figure(goal) and not re.search(r"(?i)\b(each|every|list)\b", goal)


def denies(reply: str) -> bool:
    return bool(re.search(r"(?i)\b(no|none|not|nothing|nobody|already)\b|n['’]t\b", reply))


def _unquoted(goal: str) -> str:
    """Leave out what is in quotes, such as a message to send. It is no part of the request."""
    return _QUOTED.sub("", goal)
