"""The same search on Ray, in a network of its own."""

import json

import pytest

from tests.eval.margins.test_margins import found, yard
from tests.eval.suites.test_cluster import own_home
from tests.support.commands import skytwin
from tests.support.isolation import isolated

__all__ = ["found", "yard"]

pytestmark = pytest.mark.slow


def margin_from(words, folder):
    with own_home():
        done = skytwin(*words, "--out", folder / "run", "--json", folder / "margins.json")
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads((folder / "margins.json").read_text())["margins"][0]


def test_ray_finds_what_local_workers_do(found, tmp_path):
    words = [*found[0][: found[0].index("--workers")], "--ray", "local"]
    assert isolated(margin_from, words, tmp_path)["text"] == found[2][2]["margins"][0]["text"]
