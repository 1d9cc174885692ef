"""The boundary that secrets do not cross. Every key here is made up."""

import base64
import html
import json
import logging
import shlex
from urllib.parse import quote, quote_plus

import pytest

from skytwin_core.utils import redaction
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.redaction import redacted, redacted_data, remember, remember_literals

KEY = "Zq7madeUp41xT9bLw2Rk55vN"


@pytest.fixture(autouse=True)
def nothing_remembered(monkeypatch):
    monkeypatch.setattr(redaction, "_remembered", {})


SECRET_NAMES = """apiKey APIKEY X-Api-Key api_key_2 OPENAI_KEY openaiApiKey clientSecret passwd PWD
db_pass Passphrase accessToken GITHUB_TOKEN credentials Cookie Authorization private-key
Ocp-Apim-Subscription-Key AWS_SECRET_ACCESS_KEY"""


@pytest.mark.parametrize("name", SECRET_NAMES.split())
def test_any_text_under_a_secrets_name_is_hidden_at_any_depth(name):
    given = {"clients": [{"retries": 3, name: "tulip"}], name: ["tulip"]}
    assert redacted_data(given) == {
        "clients": [{"retries": 3, name: "[secret]"}],
        name: ["[secret]"],
    }


@pytest.mark.parametrize(
    "settings",
    [
        {"key": KEY},
        {"Token": KEY},
        {"vendor_key": KEY},
        {"auth": ["me", KEY]},
        {"secrets": {"vendor": KEY}},
        {"headers": [["X-Api-Key", KEY]]},
        {"headers": [{"name": "X-Api-Key", "value": KEY}]},
        {"headers": [f"X-Auth-Token: {KEY}"]},
        {"header": f"Bearer {KEY}"},
        {"argv": ["serve", "--token", KEY, "--fast"]},
        {"command": f"serve --api-key {KEY} --fast"},
        {"command": f"docker run -e HF_TOKEN={KEY} px4"},
        {"command": f"curl -u me:{KEY} http://127.0.0.1"},
        {"command": f"curl 'http://127.0.0.1/v1?a=1&key={KEY}'"},
        {"store": f"at postgres://me:{KEY}@127.0.0.1/db"},
        {"url": f"https://127.0.0.1/hooks/{KEY}/send"},
        {"options": json.dumps({"apiKey": KEY})},
        {"anything": f"sk-{KEY}"},
    ],
    ids=str,
)
def test_a_literal_key_is_hidden_where_it_stands_and_where_it_is_quoted(settings):
    assert KEY not in str(redacted_data(settings))
    remember_literals(settings)
    assert redacted(f"{settings} was refused").count(KEY[4:]) == 0
    assert KEY not in redacted(f"no such user: {KEY}") or "sk-" in str(settings)


def test_ordinary_settings_are_kept():
    settings = {
        "max_tokens": 4096,
        "tokenizer": "Qwen/Qwen3-VL-4B-Instruct",
        "eos_token": "<|endoftext|>",
        "stop_tokens": ["</s>", "STOP"],
        "key": "observation/wrist_image",
        "image_key": "base0rgb224x224",
        "goal_key": "red-tower",
        "keyframes": "every10thframe",
        "api_key_file": "keys/vendor.txt",
        "api_key_env": "OPENAI_API_KEY",
        "credentials": "/home/me/account.json",
        "api_key": {"env": "MY_KEY"},
        "use_auth_token": True,
        "usage": "total_tokens=123456789 key_frame=20240101T1200",
        "author": "A. N. Other",
        "second_pass": "refine",
        "words": ["secret", "garden"],
        "revision": "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b",
        "url": "http://127.0.0.1:8000/v1/models/Qwen2.5-VL-72B-Instruct-AWQ",
        "px4": "docker run --user 1000:1000 px4io/px4-sitl:v1.16 -i {instance}",
        "prompt": "Find the key: it is red. The password: ask. Pass the secret garden.",
    }
    remember_literals(settings)
    assert redacted_data(settings) == settings
    assert redacted(settings["prompt"]) == settings["prompt"]


@pytest.mark.parametrize(
    "written",
    [
        str,
        repr,
        ascii,
        json.dumps,
        html.escape,
        quote_plus,
        shlex.quote,
        lambda key: quote(quote(key, safe="")),
        lambda key: repr(key.encode()),
        lambda key: repr(json.dumps({"sent": key})),
        lambda key: base64.b64encode(key.encode()).decode(),
    ],
)
def test_a_key_is_found_however_it_is_escaped(written):
    key = "ab1/c+d'ef\"g\\h é<&9x"
    remember(key, "$K")
    text = redacted(f"before {written(key)} after")
    assert (text.startswith("before "), "$K" in text, text.endswith(" after")) == (True,) * 3
    assert "ab1" not in text


def test_a_key_that_was_cut_short_is_found():
    remember(KEY, "$K")
    assert redacted(f"got '{KEY[:14]}...{KEY[-12:]}'") == "got '$K...$K'"


@pytest.mark.parametrize("word", ["landing", "none", "1234"])
def test_a_key_that_is_a_common_word_is_hidden_only_where_a_login_is_spoken_of(word):
    remember(word)
    ordinary = f"ValueError: {word} is too far. It flew 0.1234 m in landing-3."
    assert redacted(ordinary) == ordinary
    assert redacted(f"Incorrect API key: {word}.") == "Incorrect API key: [secret]."


def test_a_key_that_a_policy_takes_from_the_environment_itself_is_found(monkeypatch, caplog):
    monkeypatch.setenv("VENDOR_API_KEY", KEY)
    monkeypatch.setenv("TOKENIZERS_PARALLELISM", "false")
    assert repr(SkyTwinError(f"{KEY} is false")) == "SkyTwinError('$VENDOR_API_KEY is false')"
    monkeypatch.setattr(logging.getLogger("skytwin"), "propagate", True)
    logging.getLogger("skytwin").error("It raised:", exc_info=ValueError(KEY))
    assert ("ValueError: $VENDOR_API_KEY" in caplog.text, KEY in caplog.text) == (True, False)


def test_the_key_of_a_dataset_or_a_checkpoint_is_no_secret():
    settings = {"unnorm_key": "fractal20220817_data", "checkpointKey": "step250000"}
    assert redaction.without_literal_secrets(settings) == settings
    assert redacted(text := "KeyError: 'survey_20240611'") == text
    assert redacted_data({"dataset_key": f"hf_{KEY}", "dataset_token": KEY}) == {
        "dataset_key": "[secret]",
        "dataset_token": "[secret]",
    }
