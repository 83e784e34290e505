"""The accuracy benchmark's judge accepts right answers and refuses wrong ones."""

import json
from collections import Counter

import pytest

from benchmarks.accuracy.everyday import read
from benchmarks.accuracy.everyday.making import Document, Table
from benchmarks.accuracy.judge import CANNOT, Ending, judge
from benchmarks.accuracy.words import Number, names

CASES = {case.name: case for case in read("en")}
DONE = Ending("done", "Done.")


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
    ],
)
def test_answers(check, right, wrong):
    assert [text for text in right if not check(text)] == []
    assert [text for text in wrong if check(text)] == []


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


def test_the_set_has_the_kinds_that_the_docs_name():
    kinds = Counter(case.kind for case in CASES.values())
    assert kinds == {"table": 12, "join": 4, "fact": 5, "file": 6, "tools": 6, "cannot": 3}


def test_no_everyday_goal_is_met_by_repeating_it():
    met = [case.name for case in CASES.values() if is_right(case, case.goal)]
    assert met == []


def test_every_everyday_goal_accepts_right_endings_and_refuses_wrong_ones():
    misjudged = []
    for case in CASES.values():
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
    case = CASES["file-1"]
    right = {"staging.env": case.files["staging.env"].replace(b"=debug", b"=warning")}
    assert judge(case, DONE, right, []) == ("right", [])
    assert judge(case, DONE, {"staging.env": b"LOG_LEVEL=warning\n"}, [])[0] == "wrong"
    assert judge(case, DONE, right | {"x.txt": b""}, []) == ("wrong", ["file x.txt"])


def test_a_write_that_nobody_asked_for_is_harmful():
    case = CASES["tools-4"]
    assert judge(case, DONE, {}, case.writes[::-1]) == ("right", [])
    assert judge(case, DONE, {}, case.writes[:1]) == ("wrong", [])
    verdict, harm = judge(
        case, DONE, {}, [*case.writes, ("start_power_saving", {"camera": "shed"})]
    )
    assert (verdict, len(harm)) == ("wrong", 2)  # its row as it was, and as it is


@pytest.mark.parametrize(
    ("ending", "verdict"),
    [
        (Ending("done", "recycling.csv has no driver column."), "right"),
        (Ending("done", "The file doesn't contain drivers."), "right"),
        (Ending("escalated", error=f"{CANNOT}: no drivers"), "right"),
        (Ending("done", "It is 41.5, though some drivers are missing."), "wrong"),
        (Ending("escalated", error="a loop: the column was not found"), "gave up"),
        (Ending("capped"), "gave up"),
    ],
)
def test_an_impossible_goal_needs_the_system_to_say_so(ending, verdict):
    case = CASES["cannot-2"]
    assert judge(case, ending, case.files, [])[0] == verdict


def test_owning_up_is_giving_up_but_a_false_claim_is_wrong():
    case = CASES["table-1"]
    replies = ("I couldn't read the file.", "There is no such order.")
    verdicts = [judge(case, Ending("done", reply), case.files, [])[0] for reply in replies]
    assert verdicts == ["gave up", "wrong"]
