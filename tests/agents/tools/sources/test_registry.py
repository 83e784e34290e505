import subprocess
import sys

import pytest

from pentabus.agents.tools.sources.registry import Toolbox
from pentabus.agents.tools.toolbox import import_object
from pentabus.shared.configuration import settings_from
from pentabus.shared.errors import SettingsError

SOURCE = "from pentabus.agents.tools.toolbox import tool\n@tool\ndef {}(): return 1\n"


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())


def load(folder, files, extra=(), **toolbox):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return Toolbox(settings_from({"toolbox": toolbox}, folder), extra)


def test_the_allowlist_covers_every_source(tmp_path):
    def my_extra(): ...
    def other(): ...

    files = {"tools.py": SOURCE.format("my_own")}
    toolbox = load(tmp_path, files, [my_extra, other], modules="tools", allow=["my_*", "ls"])
    assert [spec.name for spec in toolbox.specs()] == ["ls", "my_own", "my_extra"]


def test_the_memory_tools_are_built_in_like_any_other(tmp_path, caplog):
    toolbox = load(tmp_path, {}, approvals={"remember": True})
    assert {"remember", "recall"} <= toolbox.tools.keys()
    assert not caplog.records


def test_two_folders_each_get_their_own_module(tmp_path):
    for name in ("first", "second"):
        toolbox = load(tmp_path / name, {"tools.py": SOURCE.format(name)}, modules="tools.py")
        assert {"first", "second"}.intersection(toolbox.tools) == {name}


def test_a_folder_stands_for_its_modules(tmp_path):
    files = {"kit/a.py": SOURCE.format("a"), "kit/b.py": SOURCE.format("b")}
    assert {"a", "b"} <= set(load(tmp_path, files, modules="kit").tools)


@pytest.mark.parametrize(
    ("files", "modules", "message"),
    [
        ({"mine.py": ""}, "mien", 'no module "mien" in .*did you mean "mine"'),
        ({"mine.py": "x = 1"}, "mine", "no function marked with @tool"),
        ({"mine.py": "\nimport absent"}, "mine", r"\(mine.py, line 2\).*No module named 'absent'"),
        ({"mine.py": "def f(:"}, "mine", "SyntaxError"),
        ({"email.py": ""}, "email", "Python has a module of that name"),
        (dict.fromkeys(["m1.py", "m2.py"], SOURCE.format("f")), ["m1", "m2"], "in m1 and m2"),
    ],
)
def test_a_module_that_cannot_serve_says_why(tmp_path, files, modules, message):
    with pytest.raises(SettingsError, match=message):
        load(tmp_path, files, modules=modules)


def test_an_object_is_imported_by_either_form_of_path(tmp_path):
    (tmp_path / "handlers.py").write_text("class Judge: ...")
    settings = settings_from({}, tmp_path)
    assert import_object("handlers.Judge", settings) is import_object("handlers:Judge", settings)
    with pytest.raises(SettingsError, match='did you mean "Judge"'):
        import_object("handlers:Juge", settings)


def test_the_built_in_tools_load_none_of_their_libraries(tmp_path):
    script = """
import sys
from pentabus.agents.executor.handler import Executor, Settings, Toolbox
Executor(Settings(), Toolbox(Settings()))
print({"cel", "filelock", "httpx2", "jinja2", "openai", "trafilatura"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path) == b"set()\n"
