import pytest

from pentabus.cli.arguments import job_from, settings_for, value_of
from pentabus.shared.documents import dump_yaml, parse_document
from pentabus.shared.errors import InputError
from pentabus.shared.limits import Limits


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "reports").mkdir()
    for name in ("digest.yaml", "my job.yaml", "reports/job.yaml"):
        (tmp_path / name).write_text("goal: g\ninputs: {zip: '01234', n: 1}\ntools: [read_*, ask]")
    return tmp_path


def read(target, inputs=(), tools=None):
    return job_from(target, Limits(), list(inputs), tools)


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("digets.yaml", 'did you mean "digest.yaml"'),
        ("digest", 'did you mean "digest.yaml"'),
        ("DIGEST.YML", 'did you mean "digest.yaml"'),
        ("my jbo.yaml", 'did you mean "my job.yaml"'),
        ("reprots/", 'did you mean "reports"'),
        ("reports/jbo.yaml", 'did you mean "reports/job.yaml"'),
        ("other.json", "no file or folder"),
        ("other.ymal", "no file or folder"),
        ("计划.yaml", "no file or folder"),
        ("scenarios/csv_report", "no file or folder"),
        ("./some other.yaml", "no file or folder"),
        (".", "holds no job.yaml"),
        ("  ", "needs a goal"),
        ('{"goal": }', "broken JSON"),
        ("caf\udce9 au lait", "not UTF-8"),
    ],
)
def test_a_slip_is_not_taken_for_a_goal(typed, message):
    with pytest.raises(InputError, match=message):
        read(typed)


@pytest.mark.parametrize(
    "goal", ["hello", "Explain digest.yaml", "总结data.csv", "What is 1/3?", "long " * 2000]
)
def test_a_goal_may_name_files(goal):
    assert read(goal).goal == goal


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("12", 12),
        ("1234567890123456789", 1234567890123456789),
        ("[]", []),
        ("null", None),
        ('"12"', "12"),
        ('{"a": [1]}', {"a": [1]}),
        *((text, text) for text in ("007", "no", "NaN", "", "a=b", "1, 2", "[draft] x", "中文")),
    ],
)
def test_a_typed_value_is_json_or_else_text(text, value):
    assert value_of(text, Limits()) == value


def test_an_input_declared_as_text_stays_text():
    assert read("reports", ["zip=12345", "n=2"]).inputs == {"zip": "12345", "n": 2}


def test_the_tools_option_never_widens_a_job():
    assert read("digest.yaml", tools="read_file, write_file").tools == ["read_file"]
    assert read("digest.yaml", tools="*").tools == ["read_*", "ask"]


def test_a_file_takes_the_settings_beside_it_only_if_there_are_none_here(folder):
    (folder / "reports/pentabus.yaml").touch()
    assert settings_for("reports/job.yaml", None).folder == folder / "reports"
    (folder / "pentabus.yaml").touch()
    assert settings_for("reports/job.yaml", None).folder == folder
    assert settings_for("reports", None).folder == folder / "reports"


def test_saved_yaml_reads_back_the_same():
    texts = ["1e3", "no", "007", "", "null", "<<", "${{ a }}", "a\nb", "中文", "2026-01-01"]
    value = {"texts": texts, "others": [1e22, 1e-7, None, True, [], {}, 2**63], "<<": 1, "1": 2}
    assert parse_document(dump_yaml(value).encode(), Limits()) == value
