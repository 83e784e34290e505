"""Send back a reply that does not fit what its query found."""

import re
from collections.abc import Iterator
from itertools import chain

from pentabus.agents.models.text import as_text
from pentabus.agents.planner.checks.objections import demand_call, first_new
from pentabus.agents.planner.state import PlannerState
from pentabus.agents.text import intent
from pentabus.agents.text.words import mentions, words
from pentabus.shared.messages import Expand, Failed
from pentabus.shared.values import Json, dump

_SEVERAL = "That query gave several figures. Write one that works out the figure asked for."
_NOT_RUN = "Your reply was a query, and not an answer. Run the query that is needed."
_ONLY_SQL = "the model replied with a query, and gave no answer"
_SAID_IN_WORDS = range(21)  # "none", "three"


def to_answer(state: PlannerState, reply: Json) -> Expand | Failed | None:
    """Send back a reply that gives another label than its query found, or leaves its figure out."""
    if len(_figures_left_out(state, reply)) > 1 and (objection := demand_call(state, [_SEVERAL])):
        return objection
    is_query = re.search(r"(?s)\bSELECT .* FROM ", as_text(reply)) and state.asked_tables
    if is_query and not re.search(r"(?i)sql|quer[yi]", state.request_with_instructions):
        return demand_call(state, [_NOT_RUN]) or Failed(_ONLY_SQL, cause="escalated")
    return first_new(state, _contradictions(state, reply), reply)


def in_place_of(state: PlannerState, reply: Json) -> Json:
    """If the model insists on a text that contradicts the one row found, answer with that row."""
    if isinstance(reply, str) and any(_out_of_nothing(state, reply)):
        return "The query found no rows."
    result = _only_row(state)
    if not (result and isinstance(reply, str)):
        return reply
    if not any(_contradictions(state, reply)):
        return _bare(state.goal, reply, [cell for _, cell in result]) or reply
    if len(result) == 1 and isinstance(name := result[0][1], str):
        return name
    return ", ".join(f"{column}: {as_text(cell)}" for column, cell in result)


def _bare(goal: str, reply: str, row: list[Json]) -> str | None:
    """Cut a sentence down to the cell that it gives, if the goal asks for nothing but that."""
    is_figure = intent.asks_how_much(goal)
    if not (intent.wants_it_bare(goal) and (is_figure or intent.asks_which(goal))):
        return None
    wanted = [cell for cell in row if isinstance(cell, str) != is_figure] if len(row) > 1 else row
    if len(wanted) != 1 or intent.has_several_parts(goal) or intent.denies(reply):
        return None
    cell = as_text(wanted[0])
    worked_out = set(re.findall(r"\d+", reply)) - set(re.findall(r"\d+", f"{goal} {row}"))
    return cell if mentions(reply, cell) and not worked_out else None


def _only_row(state: PlannerState) -> list[tuple[str, Json]]:
    last = state.calls[-1].output if state.calls and state.calls[-1].tool == "query" else None
    if not isinstance(last, dict) or len(rows := last.get("rows", ())) != 1:
        return []
    return list(zip(last.get("columns", ()), rows[0], strict=False))


def _contradictions(state: PlannerState, reply: Json) -> Iterator[str]:
    results = [call.output for call in state.calls if call.tool == "query" and not call.error]
    found = dump([result.get("rows") for result in results if isinstance(result, dict)])
    columns = (column for table in state.findings.tables for column in table["columns"])
    faults = []
    for labels in (column.get("values", ()) for column in columns):
        right = [label for label in labels if dump(label) in found]
        said = [label for label in labels if mentions(as_text(reply), label)]
        if right and said and not {*said} & {*right} and not mentions(state.goal, said[0]):
            faults.append(f"Not accepted: the query found {', '.join(right)}, and not {said[0]}.")
    if figures := _figures_left_out(state, reply):
        faults.append(f"Not accepted: give the figure. The query found {dump(figures)[1:-1]}.")
    return chain(faults, _other_name(state, as_text(reply)), _out_of_nothing(state, as_text(reply)))


def _figures_left_out(state: PlannerState, reply: Json) -> list[Json]:
    """Return the numbers in the one row found, if one is asked for and the reply has none."""
    asks = intent.asks_how_much(state.goal) and not state.is_large_model
    if not (asks and isinstance(reply, str)) or re.search(r"\d", reply):
        return []
    figures = [cell for _, cell in _only_row(state) if type(cell) in (int, float)]
    return [] if len(figures) == 1 and figures[0] in _SAID_IN_WORDS else figures


def _other_name(state: PlannerState, reply: str) -> Iterator[str]:
    """Find a reply that names nothing of the one row found, but a sample row or half a name."""
    found = [cell for _, cell in _only_row(state) if isinstance(cell, str)]
    if not found or any(mentions(reply, cell) for cell in found):
        return
    if copied := _sample_in(state, reply):
        yield f"Not accepted: the query found {', '.join(found)}, and not {copied}."
    elif any(cell.startswith(f"{reply} ") for cell in found):
        yield f"Not accepted: the query found {', '.join(found)}. Give it in full."
    elif _is_unrelated(state, reply, found):
        yield f"Not accepted: the query found {', '.join(found)}. Give that."


def _is_unrelated(state: PlannerState, reply: str, found: list[str]) -> bool:
    """Say whether a small model, asked for a name, gives none of the words of the names found."""
    is_name = not re.search(r"\d", "".join(found)) and len(found) == len(_only_row(state))
    asks = intent.asks_which(state.goal) and not state.is_large_model and len(state.calls) == 1
    return is_name and asks and set(words(reply)).isdisjoint(words(" ".join(found)))


def _out_of_nothing(state: PlannerState, reply: str) -> Iterator[str]:
    results = [call.output for call in state.calls if not call.error]
    is_empty = results and all(isinstance(r, dict) and r.get("rows") == [] for r in results)
    if is_empty and not intent.denies(reply) and (copied := _sample_in(state, reply)):
        yield f"Not accepted: the query found nothing, and not {copied}."


def _sample_in(state: PlannerState, reply: str) -> str | None:
    """Return a cell of the sample rows that the reply names, and the goal does not."""
    tables = state.findings.tables
    cells = (c for table in tables for row in table["rows"] for c in row if isinstance(c, str))
    named = (cell for cell in cells if len(cell) > 1 and mentions(reply, cell))
    return next((cell for cell in named if not mentions(state.goal, cell)), None)
