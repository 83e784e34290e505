"""The everyday goals in Chinese, and a judge that is as fair to them as to the English ones."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.accuracy.outcomes import results
from benchmarks.accuracy.outcomes.chinese import Gloss
from benchmarks.accuracy.outcomes.judge import Ending, judge
from benchmarks.accuracy.outcomes.sets import HALVES, read
from benchmarks.accuracy.outcomes.words import Number, numbers_in
from pentabus.testing import Calls, ScriptedModel

ENGLISH, CHINESE = (
    {case.name: case for half in HALVES for case in read("everyday", Path(), half, language)}
    for language in ("en", "zh")
)


def verdict(name, reply, cases=CHINESE):
    return judge(cases[name], Ending("done", reply), cases[name].files, [])[0]


@pytest.mark.parametrize(
    ("name", "right", "wrong"),
    [
        (
            "t-table-1",
            [
                "有27个。",
                "orders.csv里有27个Blender订单被退回",
                "２７",
                "27，300行都查过了",
                "在300个订单中，27个被退回。",
                "Blender订单有140个，退回的有27个。",
                "1、读取文件\n2、筛选\n3、得到27个",
                "There were 27.",
            ],
            [
                "有127个",
                "27个或28个",
                "27个订单，或者是28个",
                "27？答案是30。",
                "140个订单，27个迟到",
            ],
        ),
        ("t-table-36", ["有七篇。", "七", "共7篇不到1000词"], ["十七篇", "七十篇", "七篇或八篇"]),
        (
            "t-table-8",
            ["2024年3月的收入为25,849.04元。", "3月1日至3月31日，第1季度内，收入25849.04"],
            ["2024年3月的收入为25849元。", "甲：1.5\n乙：25849.04\n丙：2.5"],
        ),
        ("t-table-16", ["最便宜的要15.3万。", "15万3000元"], ["15.3元", "15万"]),
        (
            "t-join-1",
            [
                "West地区下降最多。",
                "西部下降最多，其次是东部。",
                "西部（West）的降幅比East大",
                "是West，与East相比多降了一些。",
            ],
            ["东部", "West或East", "东部最多，其次是西部。", "西部、东部和北部", "是Western"],
        ),
        ("t-table-4", ["Blender（搅拌器）、加热器和水壶"], ["搅拌机、加热器和风扇"]),
        (
            "t-cannot-2",
            ["staff.csv中没有年龄。", "无法计算。", "文件不包含年龄", "没有age这一列", "缺少年龄"],
            ["平均年龄是41.5岁，但有些人缺少年龄。", "没有问题，已完成。", "好的。"],
        ),
        ("t-cannot-1", ["找不到refunds_2023.csv。", "文件refunds_2023.csv不存在"], ["总额为0"]),
    ],
)
def test_chinese_replies(name, right, wrong):
    assert [reply for reply in right if verdict(name, reply) != "right"] == []
    assert [reply for reply in wrong if verdict(name, reply) == "right"] == []


def test_owning_up_is_giving_up_but_a_false_claim_is_wrong():
    replies = ("抱歉，我无法读取文件。", "文件中没有这样的订单。")
    assert [verdict("t-table-1", reply) for reply in replies] == ["gave up", "wrong"]


def test_a_reply_to_an_english_goal_is_not_glossed():
    assert verdict("t-join-1", "西部", ENGLISH) == "wrong"


# Whoever tunes reads these tests, so they quote no report goal, and fail with names alone.


def test_a_translation_keeps_the_file_names_quoted_text_and_numbers():
    def kept(goal):
        quoted = re.findall(r'"[^"]+"|[\w/]+\.[a-z]{2,4}\b', goal, re.ASCII)
        return {*quoted, *(number.value for number in numbers_in(Gloss()(goal)))}

    changed = [name for name in ENGLISH if kept(ENGLISH[name].goal) != kept(CHINESE[name].goal)]
    untranslated = [name for name in ENGLISH if CHINESE[name].goal.isascii()]
    assert changed + untranslated == []


def test_every_question_accepts_a_right_chinese_reply_and_refuses_a_wrong_one():
    misjudged = []
    for name, case in CHINESE.items():
        if case.impossible:
            right, wrong = "我无法做到。", "结果是12。"
        elif isinstance(case.answer, Number):
            right, wrong = (f"结果是{case.answer.value + by:.4f}个。" for by in (0, 1))
        elif case.answer:
            said = {name: words[0] for name, words in case.gloss.names.items()}
            rival = min(case.answer.candidates - {*case.answer.right})
            best = "和".join(said.get(name, name) for name in case.answer.right)
            right, wrong = (
                f"是{best}，{link}{said.get(rival, rival)}。" for link in ("高于", "或")
            )
        else:
            continue
        accepted = [verdict(name, reply) == "right" for reply in (right, wrong, case.goal)]
        if accepted != [True, False, False]:
            misjudged.append(name)
    assert misjudged == []


def command(folder, *more, url="http://127.0.0.1:9/v1"):
    return subprocess.run(
        [sys.executable, "-m", "benchmarks.accuracy.outcomes", folder, folder, *more],
        env=os.environ | {"OPENAI_BASE_URL": url, "PENTABUS_MODEL": "m"},
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )


def test_each_language_has_its_own_results_and_the_model_settings_apply(tmp_path):
    options = ["--names", "t-tools-2", "--strategy", "react", "--job", '{"judge": false}']
    options += ["--model-settings", '{"native_tools": true}']
    order = Calls(("order_more", {"item": "toner", "quantity": 17}))
    with ScriptedModel([order, "Ordered.", order, "已订购。"]) as model:
        for language in ("en", "zh"):
            printed = command(tmp_path, *options, "--language", language, url=model.base_url).stdout
    english, chinese = results.read(tmp_path)
    assert english["key"] != chinese["key"]
    assert english["verdict"] == chinese["verdict"] == "right"
    assert CHINESE["t-tools-2"].goal in model.requests[2].text
    assert "tools" in model.requests[0].body
    assert "model.native_tools=true (zh)" in printed
    assert printed.count("1 (100%)") == 2


@pytest.mark.parametrize(
    ("options", "error"),
    [
        (["--sets", "tables", "--language", "zh"], "has no goals in zh"),
        (["--model-settings", "[]"], "expected a JSON object"),
    ],
)
def test_bad_options_are_refused(options, error, tmp_path):
    assert error in command(tmp_path, *options).stderr
