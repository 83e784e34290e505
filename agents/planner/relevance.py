"""Choose the built-in tools that a goal has a use for.

Each tool on offer costs tokens, and is a wrong turn that a small model may take. One that is left
out is still allowed, and the model can ask for it with `find_tools`.
"""

import re
from dataclasses import replace

from pentabus.agents.planner.situation import Situation
from pentabus.shared.catalog import Catalog, ToolSpec

_TABLE = re.compile(r"\.(csv|tsv|xlsx?|ods|parquet|jsonl)\b", re.IGNORECASE)
_WRITING = re.compile(
    r"\b(sav(e|ing)|writ(e|ing)|export|create|make|put|produce|generate|copy|convert|translate|"
    r"edit|fix|change|add|append|update|replace|remove|delete|rename|set|correct|into)\b",
    re.IGNORECASE,
)
_CUES = {
    "ask": r"\b(summari[sz]e|translate|classify|each|every)\b",
    "ask_human": r"\b(ask|check with|confirm with) (me|us|the user|a person|a human)\b",
    "csv_stats": r"\b(statistics|stats)\b",
    "http_request": r"https?://",
    "ls": r"\b(folders?|director(y|ies))\b",
    "read_feed": r"\b(feeds?|rss|atom)\b",
    "read_url": r"https?://|\bwww\.|\bweb(site|page)?\b",
    "recall": r"\b(remember|recall|memory|memories)\b",
    "remember": r"\b(remember|memori[sz]e)\b",
    "template": r"\b(template|jinja)\b",
}
# Arguments that are there for written plans. A model is not shown them.
_UNSHOWN = {
    "ask": ("model", "max_tokens"),
    "compute": ("true_division",),
    "query": ("tables",),
    "write_file": ("format",),
}


def relevant(situation: Situation) -> Catalog:
    """Return all of the user's own tools, and the built-in ones that the goal may need."""
    catalog, findings = situation.catalog, situation.findings
    text = "\n".join([*situation.instructions(with_tools=False), situation.request_text])
    own = any(not tool.built_in for tool in catalog.values())
    paths = [file.path for file in findings.files] + findings.listed
    tables = any(map(_TABLE.search, [*paths, text]))
    texts = [path for path in paths if not _TABLE.search(path)]
    unread = bool(set(texts) & {*situation.files.unread, *findings.listed}) or findings.more
    named = any(file.named for file in findings.files)
    asks = bool(re.search("[?？]", situation.goal))
    about_files = named or not own or bool(re.search(r"\bfiles?\b", text, re.IGNORECASE))
    # The words are English. In any language, a goal that names a text file and asks no question
    # probably wants it changed.
    writes = bool(findings.missing) or (named and bool(texts) and not asks)
    writes |= about_files and bool(_WRITING.search(text))
    wanted = {name: bool(re.search(cue, text, re.IGNORECASE)) for name, cue in _CUES.items()}
    wanted |= {
        "ask": wanted["ask"] and (unread or wanted["read_url"]),
        "compute": own or not tables or "query" not in catalog,
        "csv_stats": tables and (wanted["csv_stats"] or "query" not in catalog),
        "edit_file": writes and bool(paths),
        "find": findings.more,
        "grep": unread,
        "query": tables,
        "read_file": unread or (tables and "query" not in catalog),
        "write_file": writes,
    }
    chosen = {*situation.agent.tools, *(situation.snapshot.spec.tools or ()), *situation.memo.found}
    chosen.update(call.tool for turn in situation.turns for call in turn.calls)
    kept = {
        name: _short(tool) if tool.built_in else tool
        for name, tool in catalog.items()
        if not tool.built_in or name in chosen or wanted.get(name, True)
    }
    return kept or catalog


def _short(tool: ToolSpec) -> ToolSpec:
    given, unshown = tool.parameters.get("properties", {}), _UNSHOWN.get(tool.name, ())
    properties = {name: schema for name, schema in given.items() if name not in unshown}
    return replace(tool, parameters=tool.parameters | {"properties": properties})
