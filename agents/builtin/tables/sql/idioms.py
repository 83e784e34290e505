"""Translate the functions and idioms of SQLite and MySQL for DuckDB."""

from copy import deepcopy

from pentabus.agents.builtin.tables.sql.syntax import Node, Statement, operands, set_node, text_of

MACROS = """
CREATE MACRO _moment(d) AS
    CASE WHEN lower(d::VARCHAR) = 'now' THEN now()::TIMESTAMP ELSE d::VARCHAR::TIMESTAMP END;
CREATE MACRO _mysql(f) AS
    replace(replace(replace(replace(replace(replace(f, '%M', '%B'), '%i', '%M'), '%s', '%S'),
    '%W', '%A'), '%e', '%-d'), '%c', '%-m');
CREATE MACRO _shift(d, step) AS CASE lower(step)
    WHEN 'start of year' THEN date_trunc('year', d)
    WHEN 'start of month' THEN date_trunc('month', d)
    WHEN 'start of day' THEN date_trunc('day', d)
    ELSE d + ltrim(step, '+')::INTERVAL END
"""
# By a function's name and its number of arguments.
_IDIOMS = {
    ("julianday", 1): "epoch(_moment(_0)) / 86400 + 2440587.5",
    ("datetime", 1): "_moment(_0)",
    ("_date", 1): "_moment(_0)::DATE",
    ("_date", 2): "_shift(_moment(_0), _1)::DATE",
    ("_date", 3): "_shift(_shift(_moment(_0), _1), _2)::DATE",
    ("datediff", 2): "_0::DATE - _1::DATE",
    ("date_sub", 2): "_0::DATE - _1",
    ("date_format", 2): "strftime(_moment(_0), _mysql(_1))",
    ("str_to_date", 2): "strptime(_0, _mysql(_1))",
    ("curdate", 0): "current_date",
    ("iif", 3): "if(_0, _1, _2)",
}
_ON_TEXT = {"substr", "substring", "left", "right", "lower", "upper", "trim", "replace", "instr"}


def translate(statement: Statement, node: Node, kind: str) -> Node | None:
    """Return an expression's replacement, if any. `kind` is its first operand's type, if known."""
    expression, given = statement.expression, operands(node)
    if node["class"] == "CAST":
        target = (node.get("type_expr") or {}).get("type_name", "").upper()
        if target in ("FLOAT", "REAL"):  # DuckDB's FLOAT has only seven digits
            return expression(f"{'TRY_' * node['try_cast']}CAST(_0 AS DOUBLE)", *given)
        if target == "DATE" and text_of(given[0]) == "now":
            return expression("current_date")
    if node["class"] != "FUNCTION":
        return None
    name = node["function_name"].lower()
    if name in ("strptime", "str_to_date", "to_date") and kind in ("DATE", "TIMESTAMP"):
        return given[0]
    if name == "strftime" and len(given) == 2:
        form, moment = given if "%" in (text_of(given[0]) or "") else given[::-1]
        return expression("strftime(_moment(_0), _1)", moment, form)
    if given and (name in _ON_TEXT or (name == "length" and kind.isalpha())):
        set_node(given[0], expression("_0::VARCHAR", given[0]))
    sql = _IDIOMS.get((name, len(given)))
    return expression(sql, *given) if sql else None


def rewrite_bare_columns(statement: Statement, select: Node) -> None:
    """As in SQLite, plain columns beside one min or max come from the row that has it."""
    items = select["select_list"]
    others = [item for item in items if item["class"] != "COLUMN_REF"]
    grouped = select["group_expressions"] or select["aggregate_handling"] != "STANDARD_HANDLING"
    if grouped or len(others) != 1 or others[0]["class"] != "FUNCTION" or others[0].get("filter"):
        return
    name, given = others[0]["function_name"], operands(others[0])
    for item in items if name in ("min", "max") and len(given) == 1 else ():
        if item is not others[0]:
            item["alias"] = item["alias"] or item["column_names"][-1]
            picked = statement.expression(f"arg_{name}_null(_0, _1)", item, deepcopy(given[0]))
            set_node(item, picked)
