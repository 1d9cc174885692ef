"""Policies that `fly` put in one folder are judged apart."""

import json
import shutil
from types import SimpleNamespace

import pytest

import skytwin
from skytwin_replay.runs.policy_labels import policy_labels
from tests.support.commands import invoke
from tests.support.scenes.yard import write_yard

IDLE = "def act(observation):\n    return {'stop': {}}\n"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """`both` holds two landings by the expert and one by a policy that stops at once."""
    home = tmp_path_factory.mktemp("policies")
    scene = write_yard(home / "yard").source
    (home / "idle.py").write_text(IDLE)
    for seed in (0, 1):
        skytwin.fly(scene, "landing", seed=seed, out=home / "expert")
    shutil.copytree(home / "expert", home / "both")
    assert not skytwin.fly(scene, "landing", f"{home}/idle.py:act", out=home / "both").success
    return home


def test_a_good_policy_does_not_carry_a_bad_one_through_a_gate(home, tmp_path):
    flags = "--gate", "success>=0.6", "--json", tmp_path / "out.json"
    for paths in ([home / "both"], sorted((home / "both").iterdir())):
        assert invoke("score", *paths, *flags).exit_code == 1
        found = json.loads((tmp_path / "out.json").read_text())["gates"]["by_variant"]
        assert {name: own["passed"] for name, own in found.items()} == {
            "expert": True,
            "idle.py:act": False,
        }
    assert invoke("score", home / "both", *flags, "--pool").exit_code == 0


def test_a_policy_is_compared_with_its_own_earlier_flights(home, tmp_path):
    later = shutil.copytree(home / "expert", tmp_path / "today")
    assert invoke("compare", home / "both", later, "--json", tmp_path / "out.json").exit_code == 0
    (found,) = json.loads((tmp_path / "out.json").read_text())["comparisons"]
    assert (found["variant_before"], found["fixed"], found["still_passing"]) == ("expert", [], 2)


def test_an_export_has_a_folder_for_each_policy(home, tmp_path):
    invoke("export", home / "both", "--to", tmp_path / "out", "--layout", "huge-bench")
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"expert", "idle.py:act"}


def test_labels_tell_policies_apart_and_are_never_paths():
    policies = ["/w/a/net.pt", "/w/b/net.pt", "ws://127.0.0.1:81", "../..", "x/y", "/x/y", None]
    labels = policy_labels(SimpleNamespace(policy=name, variant=None) for name in policies)
    assert [labels[name] for name in policies[:3]] == ["a-net.pt", "b-net.pt", "127.0.0.1:81"]
    assert len(set(labels.values())) == 6
    assert not any("/" in label or ".." in label for label in labels.values())
