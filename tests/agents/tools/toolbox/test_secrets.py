"""A secret is masked however it was escaped, and is in no error about its own form."""

import html
import json
from pathlib import Path
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pentabus.agents.tools.toolbox.secrets import Secrets
from pentabus.shared.configuration import settings_from
from pentabus.shared.errors import InputError
from pentabus.shared.jobs import parse_job
from pentabus.shared.limits import Limits
from pentabus.shared.values import dump, load

SETTINGS = settings_from({}, Path())


def each(escape, characters):
    return lambda text: "".join(escape(c) if c in characters else c for c in text)


ESCAPES = [
    quote,
    quote_plus,
    lambda text: quote(text, safe="!#$&'()*+,/:;=?@[]~"),  # as requests does
    lambda text: "".join(f"%{byte:02x}" for byte in text.encode()),
    lambda text: json.dumps(text)[1:-1],
    lambda text: json.dumps(text, ensure_ascii=False)[1:-1].replace("/", "\\/"),
    lambda text: each(lambda c: f"\\u{ord(c):04x}", "<>&='")(json.dumps(text)[1:-1]),  # Gson
    lambda text: repr(text)[1:-1],
    lambda text: ascii(text)[1:-1],
    lambda text: repr(text.encode())[2:-1],
    html.escape,
    each(lambda c: f"&#{ord(c)};", "&'\"<>=/ 密é"),
    each(lambda c: f"&#X{ord(c):04X};", "&%\\;#"),
]
PARTS = [*"aZ09nux %&#;\\/+='\"<@\n密é😀", "%41", "&amp;", "\\u0041", "%25"]
SECRETS = st.lists(st.sampled_from(PARTS), min_size=2, max_size=8).map("".join)
LAYERS = st.lists(st.sampled_from(ESCAPES), max_size=3)


def escaped(text, layers):
    for escape in layers:
        text = escape(text)
    return text


@settings(max_examples=1000)
@given(SECRETS, SECRETS, LAYERS, LAYERS, LAYERS)
def test_a_secret_is_masked_in_any_mix_of_escapes(head, tail, first, second, around):
    secret, middle = f"{head}QQ{tail}", escaped("Q", first) + escaped("Q", second)
    echo = escaped(head, first) + middle + escaped(tail, second)
    before, after = escaped("好 ?to=", around), escaped(" (sent)", around)
    text, secrets = before + escaped(echo, around) + after, Secrets(SETTINGS, {"KEY": secret})
    masked = secrets.text(text)
    assert masked.startswith(before) and masked.endswith(after)
    if secret[0] in "aZ0密=" and secret[-1] in "aZ0密=":  # else an escape's backslash may stay
        assert masked == f"{before}[secret]{after}"
    assert "[secret]" in masked and escaped(middle, around) not in masked
    assert load(secrets.json(dump({"error": [text]}))) == {"error": [masked]}


@given(st.lists(st.sampled_from([*PARTS, "\ud83d", "\\ud83d", "&#xD800;", "&no;"])).map("".join))
def test_other_text_is_left_as_it_is(text):
    secrets = Secrets(SETTINGS, {"KEY": "p@ss word"})
    assert secrets.text(text) == text
    assert secrets.text(f"{text} p%40ss+word.").endswith(" [secret].")


@pytest.mark.parametrize(
    "secrets",
    ["hush-hush", ["hush-hush"], {"A": ["hush-hush"]}, {"A": "hush" * 5000}, {"A": "hus"}],
    ids=["text", "list", "nested", "long", "short"],
)
def test_the_error_for_secrets_of_the_wrong_form_does_not_show_them(secrets):
    with pytest.raises(InputError, match="secrets") as raised:
        parse_job({"goal": "g", "secrets": secrets}, Limits())
    assert "hus" not in str(raised.value)


@pytest.mark.parametrize(
    "sections",
    [
        {"telemetry": {"otlp_headers": "k=123456789"}},
        {"toolbox": {"hosts": {"crm": {"headers": "Bearer 123456789"}}}},
    ],
)
def test_nor_does_the_error_for_a_key_in_the_settings(sections):
    with pytest.raises(InputError) as raised:
        settings_from(sections, Path())
    assert "123456789" not in str(raised.value)
