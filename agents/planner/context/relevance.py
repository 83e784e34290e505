"""Choose which built-in tools to offer, from the goal's words and files.

Each tool on offer costs tokens, and a small model may pick it by mistake. A tool that is left out
is still allowed.
"""

import re
from dataclasses import replace

from pentabus.agents.planner.checks.queries import doubt
from pentabus.agents.planner.context.result_tables import result_tables
from pentabus.agents.planner.parsing.steps import WRITERS
from pentabus.agents.planner.state import PlannerState
from pentabus.agents.text import intent
from pentabus.shared.catalog import Catalog, ToolSpec

_TABLE = re.compile(r"\.(csv|tsv|xlsx?|ods|parquet|jsonl)\b", re.IGNORECASE)
_STRUCTURED = re.compile(r"\.(json|xml|html?)$", re.IGNORECASE)  # added lines would break it
_ARITHMETIC = re.compile(
    r"\d ?[+*/×^%]|\d - \d|\b(calculate|compute|times|divided|percent)\b", re.I
)
_KEYWORDS = {
    "ask": r"\b(summari[sz]e|translate|classify|each|every)\b",
    "ask_human": r"\b(ask|check with|confirm with) (me|us|the user|a person|a human)\b",
    "csv_stats": r"\b(statistics|stats)\b",
    "http_request": r"https?://",
    "ls": r"\b(folders?|director(y|ies))\b",
    "read_feed": r"\b(feeds?|rss|atom)\b",
    "read_url": r"https?://|\bwww\.|\bweb(site|page)?\b",
    "recall": r"\b(remember|recall|memory|memories)\b",
    "remember": r"\b(remember|memori[sz]e)\b",
    "sleep": r"\b(sleep|pause|wait)( for)? (\d+|an?|one) (second|minute|hour|day)",
    "wait_for_event": r"\bwait (for|until)\b.*\b(event|signal|webhook)\b",
    "template": r"\b(template|jinja)\b",
}
# Arguments that are meant for plans in job files, and hidden from the model.
_HIDDEN_ARGUMENTS = {
    "ask": ("model", "max_tokens"),
    "compute": ("values", "true_division"),
    "query": ("tables",),
    "write_file": ("format",),
}


def relevant(state: PlannerState) -> Catalog:
    """Return all of the user's own tools, and the built-in ones that the goal may need."""
    catalog, findings = state.catalog, state.findings
    text = "\n".join([*state.instructions(with_tools=False), state.request_text])
    own = any(not tool.built_in for tool in catalog.values())
    paths = [file.path for file in findings.files] + findings.listed
    texts = [path for path in paths if not _TABLE.search(path)]
    unread = bool(set(texts) & {*state.files.unread, *findings.listed}) or findings.more
    named = any(file.named for file in findings.files)
    about_files = named or not own or bool(findings.missing or re.search(r"(?i)\bfiles?\b", text))
    creates = about_files and intent.creates(text, bool(findings.missing))
    changes = about_files and intent.changes(text, named and bool(texts))
    if findings.missing and not (creates or named):  # no other file can stand in for that one
        paths, unread = [], False
    tables = any(map(_TABLE.search, paths)) or (not findings.looked and bool(_TABLE.search(text)))
    queries = "query" in catalog and (tables or bool(result_tables(state)))
    structured = any(f.named and _STRUCTURED.search(f.path) for f in findings.files)
    edit_failed = any(call.tool == "edit_file" and call.error for call in state.calls)
    # Only a file that the model has seen whole can be written anew without loss.
    rewrites = not state.files.unread and (structured or edit_failed or intent.rewrites(text))
    # A small model picks edit_file where it cannot work, and writes better SQL when asked for that.
    small = state.plans and not state.is_large_model
    only_rewrites = small and changes and named and rewrites
    has_result = any(not call.error for call in state.calls) and not doubt(state)
    queries_first = small and queries and not (own or texts or has_result) and state.asked_tables
    appends = intent.may_append(text)
    computes = bool(_ARITHMETIC.search(text)) or is_open(state)
    wanted = {name: bool(re.search(cue, text, re.IGNORECASE)) for name, cue in _KEYWORDS.items()}
    wanted |= {
        "append_file": changes and named and not (structured or only_rewrites) and appends,
        "ask": wanted["ask"] and (unread or wanted["read_url"]),
        "compute": (computes or state.memo.must_call) and not queries,
        "csv_stats": tables and (wanted["csv_stats"] or not queries),
        "edit_file": changes and (bool(paths) or not findings.looked) and not only_rewrites,
        "find": findings.more,
        "grep": unread,
        "query": queries,
        "read_file": unread or (tables and not queries) or not findings.looked,
        "write_file": (creates or (changes and (not named or rewrites))) and not queries_first,
    }
    chosen = {*state.agent.tools, *(state.snapshot.spec.tools or ()), *state.memo.found}
    chosen.update(c.tool for c in state.calls if not (only_rewrites and c.tool == "edit_file"))
    given = [file.path for file in findings.files if file.named]
    only = given if small and changes and not (creates or findings.missing) else []
    pages = not small or any("[cut: " in call.result for call in state.calls) or "line" in text
    return {
        name: _as_shown(tool, only, pages) if tool.built_in else tool
        for name, tool in catalog.items()
        if not tool.built_in or name in chosen or wanted.get(name, True)
    }


def is_open(state: PlannerState) -> bool:
    """Say whether the goal could need any tool: it has no files, and the user has no own tools."""
    own = any(not tool.built_in for tool in state.catalog.values())
    return not (own or state.findings.files or state.findings.missing)


def _as_shown(tool: ToolSpec, writable: list[str], pages: bool) -> ToolSpec:
    """Hide a tool's rarer arguments. With `writable`, it may write only to those paths."""
    given, hidden = tool.parameters.get("properties", {}), _HIDDEN_ARGUMENTS.get(tool.name, ())
    if tool.name == "read_file" and not pages:
        hidden = ("offset", "limit")
    properties = {name: schema for name, schema in given.items() if name not in hidden}
    if writable and tool.name in WRITERS and "path" in properties:
        properties["path"] = {"enum": writable}
    return replace(tool, parameters=tool.parameters | {"properties": properties})
