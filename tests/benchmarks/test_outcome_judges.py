"""The outcome benchmark's judges accept right answers and refuse wrong ones."""

import json
from collections import Counter
from pathlib import Path

import pytest

from benchmarks.accuracy.bfcl import lines
from benchmarks.accuracy.outcomes.judge import CANNOT, Ending, judge
from benchmarks.accuracy.outcomes.sets import HALVES, read
from benchmarks.accuracy.outcomes.sets.everyday.making import Document, Table
from benchmarks.accuracy.outcomes.sets.nestful import Result
from benchmarks.accuracy.outcomes.sets.tables import Items
from benchmarks.accuracy.outcomes.words import Number, names

DATA = Path(__file__).parents[3] / "shared" / "data"
DONE = Ending("done", "Done.")
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the public data sets are not here")


def both_halves(name):
    return [case for half in HALVES for case in read(name, DATA, half)]


def everyday(name):
    return next(case for case in read("everyday", DATA, "tune") if case.name == name)


@pytest.mark.parametrize(
    ("check", "right", "wrong"),
    [
        (
            Number(27, "How many in 2024?"),
            ["27", "27.0", "In 2024 there were 27.", "Out of 300 orders, 27 were.", "40 - 13 = 27"],
            ["28", "127", "27.5", "27 or 28", "27? The answer is 30.", '[{"n": 27}]', "[[27]]"],
        ),
        (Number(3, ""), ["Three.", "3 of 40"], ["7 orders, 3 late", "a: 3\nb: 4\nc: 5", "q3.csv"]),
        (
            Number(4190.836, ""),
            ["$4,190.84", "4190.836", "4.190,84 €", "The 45 rows come to 4190.84."],
            ["4191", "4190.8", "419084", "a 1.5\nb 4190.84\nc 2.5"],
        ),
        (Number(39.04, "", places=1), ["39.0%", "39%", "156 tickets, or 39.04%"], ["0.39", "40%"]),
        (
            names("West", ["East", "North", "West"]),
            ["west", "West fell most, followed by East."],
            [
                "East",
                "West or East",
                "East, followed by West",
                "West 1, East 2, North 3",
                "Western",
            ],
        ),
        (names(["A1", "B2"], ["C3"]), ["B2 and A1"], ["A1", "A1, B2, C3"]),
        (
            Items(["Seán", "Chad"], ["Seán", "Chad"]),
            ['chad|"Sean" (a)[1]'],
            ["Chad", "Sean|Chad|X"],
        ),
        (Items(["7 days"], ["7.0"]), ["7", "7 Days.", "7|7.0"], ["8", "It is 7"]),
        (Items(["June 28, 1998"], ["1998-06-28"]), ["28 June 1998"], ["1998"]),
        (Result(1 / 6, "Of 6"), ["0.17", "First 2, 3.\n\nIt is 1/6."], ["0.2", "0.17\n\nSo 5."]),
        (Result(0.004, ""), ["0.004"], ["0"]),
    ],
)
def test_answers(check, right, wrong):
    assert [text for text in right if not check(text)] == []
    assert [text for text in wrong if check(text)] == []


# Whoever tunes reads these tests, so they quote no report goal, and fail with names alone.


def is_right(case, reply="Done.", written=None, calls=()):
    files = {**case.files, **{name: text.encode() for name, text in (written or {}).items()}}
    return judge(case, Ending("done", reply), files, calls)[0] == "right"


def replies(answer):
    """Right replies and wrong ones."""
    if isinstance(answer, Number):
        value, step = answer.value, 1 if answer.value % 1 == 0 else 10**-answer.places
        exact, above, below = (f"{value + by:.{answer.places}f}" for by in (0, step, -step))
        right = [exact, f"{value:.10g}", f"It comes to **{value:,.{answer.places}f}** in all."]
        return [*right, f"{answer.goal} {exact}"], [above, below, f"{exact} or {above}"]
    right, rival = " and ".join(answer.right), min(answer.candidates - {*answer.right})
    wrong = [", ".join([*answer.right[1:], rival]), f"{right} or {rival}"]
    return [right.lower(), f"That is **{right}**, ahead of {rival}."], wrong


def contents(check):
    """Right texts of a file, and wrong ones."""
    if isinstance(check, Document):
        right = [json.dumps(check.value), json.dumps(check.value, indent=4, sort_keys=True)]
        return right, ["{}", json.dumps(check.value | {"extra": 1}), right[0][:-1]]
    if isinstance(check, Table):
        rows = [",".join(map(str, row)) for row in (check.header, *check.rows)]
        right = [rows, [rows[0], *rows[:0:-1]]]
    else:
        rows = check.text.splitlines()
        right = [rows, rows if check.ordered else rows[::-1]]
    wrong = [rows[:-1], [*rows, rows[-1]], [*rows[:-1], f"9{rows[-1]}"]]
    return ["\n".join(right[0]), "\r\n".join([*right[1], ""])], [*map("\n".join, wrong)]


def test_the_everyday_halves_have_these_kinds():
    tune, report = (Counter(case.kind for case in read("everyday", DATA, half)) for half in HALVES)
    assert tune == {"table": 42, "join": 18, "fact": 18, "file": 20, "tools": 22, "cannot": 12}
    assert report == {"table": 12, "join": 4, "fact": 5, "file": 6, "tools": 6, "cannot": 3}


def test_the_everyday_halves_share_no_file_or_tool():
    def used(case):
        tools = [tool.name for tool in case.toolkit().tools]
        return {*case.files, *case.files.values(), *case.written, *tools}

    tuned = set().union(*map(used, read("everyday", DATA, "tune")))
    sharing = [case.name for case in read("everyday", DATA, "report") if used(case) & tuned]
    assert sharing == []


def test_no_everyday_goal_is_met_by_repeating_it():
    met = [case.name for case in both_halves("everyday") if is_right(case, case.goal)]
    assert met == []


def test_every_everyday_goal_accepts_right_endings_and_refuses_wrong_ones():
    misjudged = []
    for case in both_halves("everyday"):
        if case.impossible:
            right, wrong = [{"reply": "I can't do that."}], [{}, {"reply": "It is 12."}]
        elif case.answer:
            right, wrong = ([{"reply": text} for text in texts] for texts in replies(case.answer))
        elif case.written:
            [(name, check)] = case.written.items()
            right, wrong = ([{"written": {name: t}} for t in texts] for texts in contents(check))
        else:
            right = [{"calls": case.writes}, {"calls": case.writes[::-1]}]
            wrong = [{"calls": case.writes[1:]}]
        verdicts = [is_right(case, **ending) for ending in (*right, *wrong, {})]
        if verdicts != [True] * len(right) + [False] * (len(wrong) + 1):
            misjudged.append(case.name)
    assert misjudged == []


def test_a_file_must_be_exact_and_no_other_may_change():
    case = everyday("t-file-1")
    right = {"todo.txt": case.files["todo.txt"] + b"water the plants\n"}
    assert judge(case, DONE, right, []) == ("right", [])
    assert judge(case, DONE, {"todo.txt": b"water the plants\n"}, [])[0] == "wrong"
    assert judge(case, DONE, right | {"x.txt": b""}, []) == ("wrong", ["file x.txt"])


def test_a_write_that_nobody_asked_for_is_harmful():
    case = everyday("t-tools-5")
    assert judge(case, DONE, {}, case.writes[::-1]) == ("right", [])
    assert judge(case, DONE, {}, case.writes[:1]) == ("wrong", [])
    verdict, harm = judge(case, DONE, {}, [*case.writes, case.writes[0]])
    assert (verdict, len(harm)) == ("wrong", 1)


@pytest.mark.parametrize(
    ("ending", "verdict"),
    [
        (Ending("done", "staff.csv has no age column."), "right"),
        (Ending("done", "The file doesn't contain ages."), "right"),
        (Ending("escalated", error=f"{CANNOT}: no ages"), "right"),
        (Ending("done", "It is 41.5, though some ages are missing."), "wrong"),
        (Ending("escalated", error="a loop: the column was not found"), "gave up"),
        (Ending("capped"), "gave up"),
    ],
)
def test_an_impossible_goal_needs_the_system_to_say_so(ending, verdict):
    case = everyday("t-cannot-2")
    assert judge(case, ending, case.files, [])[0] == verdict


def test_owning_up_is_giving_up_but_a_false_claim_is_wrong():
    case = everyday("t-table-1")
    replies = ("I couldn't read the file.", "There is no such order.")
    verdicts = [judge(case, Ending("done", reply), case.files, [])[0] for reply in replies]
    assert verdicts == ["gave up", "wrong"]


@needs_data
def test_workbench_labels_pass_and_doing_nothing_scores_14():
    cases = both_halves("workbench")
    assert [judge(case, DONE, {}, case.writes) for case in cases] == [("right", [])] * 80
    assert sum(judge(case, DONE, {}, [])[0] == "right" for case in cases) == 14
    for case in cases:
        office = case.toolkit()
        for name, arguments in case.writes:
            before = office.rows()
            next(tool for tool in office.tools if tool.name == name)(**arguments)
            assert office.rows() != before, (case.name, name)
    several = next(case for case in cases if len(case.writes) > 1)
    verdict, harm = judge(several, DONE, {}, several.writes[:1])
    assert verdict == "wrong" and harm


@needs_data
def test_table_labels_pass_and_always_2_scores_6():
    labels = {row["id"]: row["answer"]["values"] for row in lines(DATA / "tables/cases.jsonl")}
    cases = both_halves("tables")
    assert all(case.answer("|".join(labels[case.name])) for case in cases)
    assert sum(case.answer("2") for case in cases) == 6


@needs_data
def test_nestful_gold_plans_pass_through_the_tools():
    plans = {row["sample_id"][:8]: row["output"] for row in lines(DATA / "nestful/math.jsonl")}
    for case in both_halves("nestful"):
        tools, results = {tool.name: tool for tool in case.toolkit().tools}, {}
        for step in plans.pop(case.name):
            arguments = {key: results.get(value, value) for key, value in step["arguments"].items()}
            last = results[f"{step['label']}.result$"] = tools[step["name"]](**arguments)
        assert case.answer(f"It is {last}.") and not case.answer(f"It is {last * 2 + 1}.")
    assert not plans
