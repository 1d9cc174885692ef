import json
from dataclasses import asdict

import pytest

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.policies import default_interface, describe, make_policy, policy_config
from skytwin_replay.episode.config import ComponentConfig, FlightSpec


def toml_part(folder, text):
    (folder / "policy.toml").write_text(text)
    return policy_config(str(folder / "policy.toml"))


def test_each_form_names_its_kind_with_an_absolute_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.pt").write_bytes(b"weights")
    assert [policy_config(text) for text in ("a b/p.py:P", "pkg.mod:P", "net.pt", "a.mcap")] == [
        ComponentConfig("python", {"object": f"{tmp_path}/a b/p.py:P"}),
        ComponentConfig("python", {"object": "pkg.mod:P"}),
        ComponentConfig("torch", {"file": f"{tmp_path}/net.pt"}),
        ComponentConfig("recorded", {"episode": f"{tmp_path}/a.mcap"}),
    ]
    server = policy_config("ws://127.0.0.1:8000")
    assert (server.kind, default_interface(server)) == ("openpi", ComponentConfig("huge-bench"))


def test_the_expert_is_labelled_as_privileged():
    assert policy_config("expert").settings == {"privileged": True}
    assert FlightSpec("demo", "landing").policy == policy_config("expert")
    assert "privileged" in describe(ComponentConfig("expert"))


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ("exprt", "Give `expert`"),
        ("", "Give `expert`"),
        ("127.0.0.1:8000", "ws://HOST:PORT"),
        ("policy.py", "policy.py:NAME"),
        ("http://127.0.0.1:8000/v1", 'kind = "openai"'),
        ("absent.toml", "no such file"),
        ("absent.pt", "no such file"),
    ],
)
def test_text_that_is_no_policy_gets_the_remedy(text, remedy):
    with pytest.raises(SkyTwinError, match=remedy):
        policy_config(text)


def test_a_toml_file_is_plain_data_with_paths_from_its_own_folder(tmp_path):
    part = toml_part(
        tmp_path,
        'kind = "python"\nobject = "mine.py:Mine"\narguments = { trained = 2026-01-02 }\n'
        '[interface]\nkind = "huge-bench"\nexec_steps = 5\n',
    )
    assert part.settings["object"] == f"{tmp_path}/mine.py:Mine"
    assert default_interface(part) == ComponentConfig("huge-bench", {"exec_steps": 5})
    assert ComponentConfig(**json.loads(json.dumps(asdict(part)))) == part


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('url = "ws://127.0.0.1:1"', "`kind` must be one of"),
        ('kind = "expert"\nspeed = 2', "`speed` is not a known key"),
        ('kind = "expert"\ninterface = {}', "`interface` needs a kind"),
        ('kind = "expert"\ninterface = { kind = "native", dept = 1 }', "`dept` is not a known"),
        ('kind = "openpi"\nurl = { env = "UNSET_ADDRESS" }', "UNSET_ADDRESS is not set"),
    ],
)
def test_a_mistake_in_a_toml_file_is_named(tmp_path, text, complaint):
    with pytest.raises(SkyTwinError, match=rf"policy\.toml.*{complaint}"):
        toml_part(tmp_path, text)


@pytest.mark.parametrize(
    "text", ["ws://me:sesame@127.0.0.1:1", "wss://127.0.0.1:1/?key=sesame", "http://sesame@a"]
)
def test_a_secret_in_an_address_is_refused_without_being_repeated(text):
    with pytest.raises(SkyTwinError) as caught:
        policy_config(text)
    assert "sesame" not in str(caught.value)


@pytest.mark.parametrize(
    "line",
    [
        'api_key = "sesame"',
        'base_url = "https://127.0.0.1/v1?key=sesame"',
        'arguments = { clients = [{ HF_TOKEN = "sesame" }] }',
    ],
)
def test_a_secret_in_a_file_is_refused_without_being_repeated(tmp_path, line):
    with pytest.raises(SkyTwinError, match='env = "NAME"') as caught:
        toml_part(tmp_path, f'kind = "python"\n{line}')
    assert "sesame" not in str(caught.value)


def test_a_secret_from_the_environment_reaches_the_policy_but_not_the_part(tmp_path, monkeypatch):
    monkeypatch.setenv("MY_KEY", "sesame")
    (tmp_path / "mine.py").write_text("def act(observation, api_key, eos_token): return api_key")
    part = toml_part(
        tmp_path,
        'kind = "python"\nobject = "mine.py:act"\n'
        'arguments = { api_key = { env = "MY_KEY" }, eos_token = "</s>" }',
    )
    assert make_policy(part, "native").act(None).action == "sesame"
    assert "sesame" not in repr(part)
