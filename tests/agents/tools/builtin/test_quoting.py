import subprocess

import pytest

from pentabus.agents.tools.builtin.quoting import into_shell, into_sql
from pentabus.shared.errors import InputError
from pentabus.shared.limits import Limits
from pentabus.shared.plans.references import resolve
from pentabus.shared.values import load
from tests.support.bench import Bench

AWKWARD = 'it\'s "two"  words; $(echo run) `echo run` * \\\n中文'


def shell(command, value, folder):
    filled = resolve(command, {"v": value}, Limits(), into_shell)
    return subprocess.run(["bash", "-c", filled], capture_output=True, text=True, cwd=folder).stdout


@pytest.mark.parametrize("value", [AWKWARD, "plain.txt", ""])
@pytest.mark.parametrize(
    "form", ["x${{ v }}y", "'x${{ v }}y'", '"x${{ v }}y"', "\"'\"\\b'x'${{ v }}y"]
)
def test_a_value_reaches_a_command_as_one_word(tmp_path, form, value):
    printed = shell(f"printf '[%s]' {form}", value, tmp_path)
    assert printed.replace("['b", "[", 1) == f"[x{value}y]"


def test_a_value_is_not_run_even_where_quotes_nest(tmp_path):
    assert shell('echo "$(echo ${{ v }})"', "a; echo b", tmp_path) == "a; echo b\n"


def test_a_here_document_is_refused_rather_than_filled_in_wrongly(tmp_path):
    with pytest.raises(InputError, match="use write_file"):
        shell("cat <<'END'\n${{ v }}\nEND", AWKWARD, tmp_path)


async def test_text_that_a_reference_puts_in_a_template_is_not_rendered(fleet):
    page = "{{ 7 * 7 }} ${{ a }} {% if %} {# {{{"
    text = "{{ 1 + 1 }} ${{ inputs.page }}{{ ${{ inputs.n }} + 1 }}"
    plan = [{"id": "a", "action": "template", "input": {"text": text}}]
    job = await (await fleet()).submit({"plan": plan, "inputs": {"page": page, "n": 2}})
    assert (await job.wait()).output == f"2 {page}3"


@pytest.mark.parametrize("value", [AWKWARD, "' OR 1=1 --", "*/ 1", "007", ""])
@pytest.mark.parametrize(
    "form", ["${{ v }}", "'${{ v }}'", "/* it's ${{ v }} */ ${{ v }} -- ${{ v }}"]
)
async def test_a_value_reaches_sql_as_a_literal(tmp_path, form, value):
    node = {"action": "query", "input": {"sql": f"SELECT {form}"}}
    outcome = await Bench(tmp_path).handle(node, {"v": value})
    assert load(outcome.output)["rows"] == [[value]]


async def test_numbers_and_lists_keep_their_meaning_in_sql(tmp_path):
    sql = "SELECT 1 -${{ n }}, 'b''' IN ${{ names }}, 'c' IN (${{ names }})"
    node = {"action": "query", "input": {"sql": sql}}
    outcome = await Bench(tmp_path).handle(node, {"n": -2, "names": ["a", "b'"]})
    assert load(outcome.output)["rows"] == [[3, True, False]]


@pytest.mark.parametrize("form", ["$$ ${{ v }} $$", "e'${{ v }}'", "/* /* */ ${{ v }} */ 1"])
def test_rare_quotes_in_sql_are_refused_rather_than_filled_in_wrongly(form):
    with pytest.raises(InputError, match="use plain quotes"):
        resolve(f"SELECT {form}", {"v": "x"}, Limits(), into_sql)
