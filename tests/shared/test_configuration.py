import os
import re

import pytest

from pentabus.shared.configuration import load_settings
from pentabus.shared.errors import SettingsError


@pytest.fixture
def load(tmp_path, monkeypatch):
    for name in [name for name in os.environ if re.match("PENTABUS_|OPENAI_", name)]:
        monkeypatch.delenv(name)

    def load(text=None, **environment):
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        if text is not None:
            (tmp_path / "pentabus.yaml").write_text(text)
        return load_settings(tmp_path)

    return load


def test_no_file_is_needed_and_the_environment_beats_dotenv(load, tmp_path):
    (tmp_path / ".env").write_text("\ufeffPENTABUS_MODEL=small\r\nOPENAI_API_KEY=old\r\n")
    settings = load(OPENAI_API_KEY="new", PENTABUS_REDIS_URL="memory")
    model = settings.model("default")
    assert (model.name, model.api_key, settings.redis.url) == ("small", "new", "memory")


def test_a_key_is_not_sent_to_a_server_that_it_was_not_set_for(load):
    text = "models: {default: {name: m, base_url: 'http://other.invalid/v1'}}"
    assert load(text, OPENAI_API_KEY="secret").model("default").api_key is None


def test_variables_are_filled_in(load):
    text = "redis: {namespace: '${TEAM}', lease_seconds: '${LEASE:-3}'}\ntoolbox:\n"
    redis = load(text, TEAM="blue").redis
    assert (redis.namespace, redis.lease_seconds) == ("blue", 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "redis: {lease_second: 1}",
            'unknown key "redis.lease_second"; did you mean "lease_seconds"?',
        ),
        (
            "models: {a: {name: m, baseurl: x}}",
            'unknown key "models.a.baseurl"; did you mean "base_url"?',
        ),
        ("Toolbox: {}", 'unknown key "Toolbox"; did you mean "toolbox"?'),
        ("resources: {gpu: many}", 'resources.gpu must be a whole number, got "many"'),
        ("redis: {url: '${NO_SUCH_VARIABLE}'}", "${NO_SUCH_VARIABLE} is not set"),
    ],
)
def test_a_fault_names_the_file_and_the_key(load, text, message):
    with pytest.raises(SettingsError, match=re.escape(f"pentabus.yaml: {message}")):
        load(text)


@pytest.mark.parametrize(("text", "required"), [("{}", True), ("{require_sandbox: false}", False)])
def test_the_environment_requires_a_sandbox_unless_the_file_opts_out(
    tmp_path, monkeypatch, text, required
):
    monkeypatch.setenv("PENTABUS_REQUIRE_SANDBOX", "yes")
    (tmp_path / "pentabus.yaml").write_text(f"toolbox: {{bash: {text}}}")
    assert load_settings(tmp_path).toolbox.bash.require_sandbox is required
