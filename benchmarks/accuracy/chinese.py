"""Gloss a Chinese reply, so that the rules of words.py judge it as they would its English twin.

Only what those rules look for is put into English: numbers, names, and the words that conclude,
hedge, compare and refuse. The rest is cut into words, since Chinese is written without spaces.
"""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal

_HAN = "[\u3400-\u9fff]"
_IN_CLAUSE = r"[^,;!?。\n]"
_NUMERAL = "[零一二两三四五六七八九十百千万]"
# The spaces keep a comma between two numbers from passing for a separator of thousands.
_PUNCTUATION = str.maketrans({"，": " , ", "、": " , ", "：": ": ", "；": " ; "})
_SPELT = {"零": "zero", "一": "one", "二": "two", "两": "two", "三": "three", "四": "four"}
_SPELT |= {"五": "five", "六": "six", "七": "seven", "八": "eight", "九": "nine", "十": "ten"}
_SPELT |= {"十一": "eleven", "十二": "twelve"}
_SMALL_NUMBER = re.compile(
    rf"(?<!{_NUMERAL}|[第前周期])(?:十[一二]?|[零二两三四五六七八九]|(?<=[只仅]有)一|一(?!{_HAN}))"
    rf"(?=[个条位名次篇人只种件台辆张本天期]|(?!{_HAN}))(?!位小数)"
)
_TEN_THOUSANDS = re.compile(r"(?<![\d,.])(\d+(?:\.\d+)?) ?万(\d{4})?")
_CAN_NOT = "无法|不能|没法|没有?办法|未能|没能|做不到|办不到|找不到"
_ABSENT = "找到|发现|存在|包含|包括|含有|提供|记录|提到|提及|列出|支持|具备|可用|可能"
_SOUGHT = "列|字段|文件|工具|数据|信息|记录|功能|权限|接口"
_BEFORE_NUMBER = r"(?=[^\w\n]*(?:\d|(?:" + "|".join(_SPELT.values()) + r")\b))"
# In order: each works on what the ones before it left.
_GLOSSES = [
    (r"(?<![\d.])(?:1[0-2]|0?[1-9]) ?月(?!龄)(?: ?\d\d? ?[日号])?", " month "),
    (r"第 ?\d+", " nth "),
    (
        rf"(\d[\d,]*) ?[个条位名次篇人只种件台辆张笔行期](?:(?![在其]){_HAN}|[A-Za-z ]){{0,16}}?"
        r"[中里](?= *[,有共的\d])",
        r" out of \1 items ",
    ),
    (r"答案[^\w\n]*[是为:]", " answer is "),
    (r"(?:或者|或许|或|还是|也可能|也许)(?:可能)?是?", " or "),
    (rf"[与和跟同]({_IN_CLAUSE}{{1,30}}?)相比", r" compared with \1 "),
    (r"其次|随后|紧随其后|第二[名位]?[是为]", " followed by "),
    (r"[高多大低少快]于|超过|领先|相比|(?<![分占对])比(?![例率重赛较])", " than "),
    (r"而?不是|而非|并非|取代|替代|代替|替换", " not "),
    (rf"(?:我|抱歉|对不起|^)[ ,]*(?:目前|暂时|现在)?(?:{_CAN_NOT})", " I cannot "),
    (rf"(?<!能){_CAN_NOT}|(?:不|未|没有?)(?:{_ABSENT})|缺少|缺失|缺乏", " cannot "),
    (
        rf"(?<=[中里])[ ,]*并?没有|(?<!有)(?:没有|并无)(?={_IN_CLAUSE}{{0,40}}(?:{_SOUGHT}))",
        " has no ",
    ),
    (rf"(?:[是为有共了达]|[总合共]计|总[数额和价]|等于|达到)(?:大?约)?{_BEFORE_NUMBER}", " is "),
    ("。", " . "),
]
_LONGEST_WORD = 4


@dataclass(frozen=True)
class Gloss:
    names: Mapping[str, Sequence[str]] = field(default_factory=dict)  # with their translations

    def __call__(self, text: str) -> str:
        text = re.sub(r"(?m)^(\s*\d)[、）]\s*", r"\1. ", text)
        text = self._named(unicodedata.normalize("NFKC", text.translate(_PUNCTUATION)))
        text = _TEN_THOUSANDS.sub(_in_full, text)
        text = _SMALL_NUMBER.sub(lambda number: f" {_SPELT[number[0]]} ", text)
        for pattern, english in _GLOSSES:
            text = re.sub(pattern, english, text)
        return re.sub(" +", " ", re.sub(f"{_HAN}+", _as_words, text))

    def _named(self, text: str) -> str:
        """Where a name is given both ways, one in brackets, the English one counts."""
        words = {word: name for name, words in self.names.items() for word in words}
        if not words:
            return text
        chinese = "|".join(sorted(words, key=len, reverse=True))
        english = "|".join(map(re.escape, self.names))
        text = re.sub(rf"(?i)({english})[* ]*\((?:{chinese})\)", r"\1", text)
        text = re.sub(rf"(?i)(?:{chinese})[* ]*\(({english})\)", r" \1 ", text)
        return re.sub(chinese, lambda word: f" {words[word[0]]} ", text)


def _in_full(number: re.Match[str]) -> str:
    return f"{(Decimal(number[1]) * 10_000 + int(number[2] or 0)).normalize():f}"


def _as_words(run: re.Match[str]) -> str:
    """A long run counts as words of two characters, so that a sentence is not taken for a label."""
    words = [run[0]] if len(run[0]) <= _LONGEST_WORD else re.findall("..?", run[0])
    return f" {' '.join(words)} "
