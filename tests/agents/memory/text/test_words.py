import pytest

from pentabus.agents.memory.text.words import rank, words


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("copies", "copied"),
        ("running", "runs"),
        ("Dana’s attachments", "dana attachment"),
        ("ＥＸＣＥＬ", "excel"),
        ("weather.get_forecast", "the weather: get a forecast"),
    ],
)
def test_forms_of_a_word_meet(one, other):
    assert words(one) == words(other) != []


def test_names_in_code_are_split_and_kept_whole():
    assert words("parseHTTPHeader") == ["parsehttpheader", "pars", "http", "header"]
    assert "github" in words("GitHub")


def test_chinese_gives_characters_and_pairs():
    assert words("Excel附件") == ["excel", "附", "件", "附件"]


def test_rank_puts_the_best_first_and_keeps_the_order_of_ties():
    texts = ["send_mail", "getWeather for a city", "", "weather", "查询天气"]
    assert rank("What is the weather in this city?", texts) == [1, 3, 0, 2, 4]
    assert rank("明天的天气", texts)[0] == 4
    assert rank("zebra", texts) == rank("", texts) == [0, 1, 2, 3, 4]
    assert (rank("a cat", []), rank("a cat", ["", "the"])) == ([], [0, 1])
