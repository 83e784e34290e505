import pytest

from pentabus.agents.tools.sources.skills import Skill, read_skill
from pentabus.shared.limits import Limits
from pentabus.testing import ScriptedModel
from tests.support.tools import solve

WHEN = "Use when: it is a PDF"


@pytest.mark.parametrize(
    ("front", "description"),
    [
        (f"name: pdf\ndescription: {WHEN}\nlicense: MIT", WHEN),
        ("description: Use when:\n  it is a PDF\nname: pdf", WHEN),
        ("description:\n  Use when: it is a PDF", WHEN),
        (f"description: >-\n  {WHEN}\nargument-hint: [a] [b]", WHEN),
        (f'description: "{WHEN}" # why\nname: a: b\nname: twice', WHEN),
        (f"metadata:\n\tdescription: inner\ndescription:\xa0{WHEN}", WHEN),
        (f'{{"description": "{WHEN}"}}', WHEN),
        ("description：处理 PDF：合并", "处理 PDF：合并"),
        ('description: "Quoted" words, and #12', '"Quoted" words, and #12'),
        ("description: [beta] Fixes bug #12", "[beta] Fixes bug #12"),
        ("description:\nname: [", "Title"),
        ("", "Title"),
    ],
)
def test_a_description_is_read_as_its_author_meant_it(tmp_path, front, description):
    text = f"---\n{front}\n---\n# Title\n---\nSteps\n"
    (tmp_path / "SKILL.md").write_text(text, "utf-16", newline="\r\n")
    assert read_skill(tmp_path, Limits()) == Skill(description, "# Title\n---\nSteps")


async def test_a_skill_that_cannot_be_read_fails_no_goal(fleet, tmp_path, caplog):
    (tmp_path / "skills/bad/SKILL.md").mkdir(parents=True)
    (tmp_path / "skills/pdf").mkdir()
    (tmp_path / "skills/pdf/SKILL.md").write_text(f"---\ndescription: {WHEN}\n---\nMerge them.")
    with ScriptedModel([{"route": "pdf"}, "Done"]) as model:
        agents = {"default": {"strategy": "direct", "skills": "skills"}}
        result, _ = await solve(await fleet(models={"default": model.settings}, agents=agents))
    assert result.output == "Done" and "bad/SKILL.md: Is a directory" in caplog.text
    assert f"- pdf: {WHEN}" in model.requests[0].text and "Merge them." in model.requests[1].text
