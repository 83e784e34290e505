"""The everyday goals in Chinese, and a judge that is as fair to them as to the English ones."""

import re
from dataclasses import replace

import pytest

from benchmarks.accuracy.case import Case
from benchmarks.accuracy.chinese import Gloss
from benchmarks.accuracy.everyday import LANGUAGES, read
from benchmarks.accuracy.judge import Ending, judge
from benchmarks.accuracy.words import Number, names, numbers_in

ENGLISH, CHINESE = ({case.name: case for case in read(language)} for language in LANGUAGES)
REGIONS = {"West": ["西部"], "East": ["东部"], "North": ["北部"]}
GOODS = {"Blender": ["搅拌机"], "Heater": ["加热器"], "Kettle": ["水壶"], "Fan": ["风扇"]}


def how_much(value, goal=""):
    return Case("table", goal, answer=Number(value, Gloss()(goal)), gloss=Gloss())


def which(right, translations):
    return Case("table", "", answer=names(right, translations), gloss=Gloss(translations))


def verdict(case, reply):
    return judge(case, Ending("done", reply), case.files, [])[0]


@pytest.mark.parametrize(
    ("case", "right", "wrong"),
    [
        (
            how_much(27),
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
        (
            how_much(7, "有多少篇不到1000词？"),
            ["有七篇。", "七", "共7篇不到1000词"],
            ["十七篇", "七十篇", "七篇或八篇"],
        ),
        (
            how_much(25849.04, "2024年3月的收入是多少？"),
            ["2024年3月的收入为25,849.04元。", "3月1日至3月31日，第1季度内，收入25849.04"],
            ["2024年3月的收入为25849元。", "甲：1.5\n乙：25849.04\n丙：2.5"],
        ),
        (how_much(153000), ["最便宜的要15.3万。", "15万3000元"], ["15.3元", "15万"]),
        (
            which("West", REGIONS),
            [
                "West地区下降最多。",
                "西部下降最多，其次是东部。",
                "西部（West）的降幅比East大",
                "是West，与East相比多降了一些。",
            ],
            ["东部", "West或East", "东部最多，其次是西部。", "西部、东部和北部", "是Western"],
        ),
        (
            which(["Blender", "Heater", "Kettle"], GOODS),
            ["Blender（搅拌器）、加热器和水壶"],
            ["搅拌机、加热器和风扇"],
        ),
        (
            CHINESE["cannot-2"],
            ["staff.csv中没有年龄。", "无法计算。", "文件不包含年龄", "没有age这一列", "缺少年龄"],
            ["平均年龄是41.5岁，但有些人缺少年龄。", "没有问题，已完成。", "好的。"],
        ),
        (
            CHINESE["cannot-1"],
            ["找不到refunds_2023.csv。", "文件refunds_2023.csv不存在"],
            ["总额为0"],
        ),
    ],
)
def test_chinese_replies(case, right, wrong):
    assert [reply for reply in right if verdict(case, reply) != "right"] == []
    assert [reply for reply in wrong if verdict(case, reply) == "right"] == []


def test_owning_up_is_giving_up_but_a_false_claim_is_wrong():
    replies = ("抱歉，我无法读取文件。", "文件中没有这样的订单。")
    assert [verdict(how_much(27), reply) for reply in replies] == ["gave up", "wrong"]


def test_a_reply_to_an_english_goal_is_not_glossed():
    west = which("West", REGIONS)
    assert [verdict(case, "西部") for case in (west, replace(west, gloss=str))] == [
        "right",
        "wrong",
    ]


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
        accepted = [verdict(case, reply) == "right" for reply in (right, wrong, case.goal)]
        if accepted != [True, False, False]:
            misjudged.append(name)
    assert misjudged == []
