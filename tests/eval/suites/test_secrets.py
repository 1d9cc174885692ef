"""No key reaches a run's files or the terminal. Every key here is made up."""

import json
import subprocess
import sys
import traceback

import pytest

import skytwin
from tests.eval.suites.suites import EYE, rows_of, write_suite
from tests.hil.policies.flying import stored_bytes

KEYS = {
    "given": "gA7/madeUp+Given'0001",
    "literal": "madeUpLiteral0002x",
    "own": "madeUpOwn00003xy",
}
LEAKY = """
import json, os, sys
from urllib.parse import quote

class Acts:
    def __init__(self, login, client, max_tokens):
        self.said = json.dumps([repr(login), quote(login), client, os.environ["VENDOR_TOKEN"]])
        print("printed", self.said)
    def act(self, observation):
        os.write(2, f"written {self.said}\\n".encode()) if "worker" in sys.argv[0] else None
        raise ValueError(f"raised {self.said}")

class Made(Acts):
    def __init__(self, **arguments):
        super().__init__(**arguments)
        raise ValueError(f"refused {self.said}")
"""


def table(name):
    client = f'client = {{ openaiKey = "{KEYS["literal"]}" }}'
    arguments = f'arguments = {{ login = {{ env = "GIVEN" }}, {client}, max_tokens = 4096 }}'
    return f'kind = "python"\nobject = "leaky.py:{name}"\n{arguments}\ninterface = {EYE}\n'


@pytest.fixture(autouse=True)
def leaky(tmp_path, monkeypatch):
    (tmp_path / "leaky.py").write_text(LEAKY)
    (tmp_path / "made.toml").write_text(table("Made"))
    monkeypatch.setenv("GIVEN", KEYS["given"])
    monkeypatch.setenv("VENDOR_TOKEN", KEYS["own"])


def printed_by(*words):
    command = [sys.executable, "-m", "skytwin", *map(str, words)]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout.decode()


def test_a_run_holds_no_key(yard, tmp_path):
    text = f"[policies.made]\n{table('Made')}[policies.acts]\n{table('Acts')}"
    suite, out = write_suite(tmp_path, yard, text), tmp_path / "run"
    printed = printed_by("eval", suite, "--out", out, "--workers", 1, "--junit", out / "junit.xml")
    texts = {
        "printed": printed,
        "made": str(rows_of(out / "made")),
        "acts": str(rows_of(out / "acts")),
    }
    for file in filter(lambda path: path.is_file(), out.rglob("*")):
        content = stored_bytes(file) if file.suffix == ".mcap" else file.read_bytes()
        texts[file.name] = content.decode(errors="replace")
    assert [name for name, text in texts.items() if "madeUp" in text] == []
    assert all("$GIVEN" in texts[name] for name in ("printed", "made", "acts", "junit.xml"))
    logs = "".join(file.read_text() for file in out.glob("logs/*"))
    assert all(words in logs for words in ("printed [", "written [", "$VENDOR_TOKEN"))
    assert json.loads(texts["run.json"])["variants"][0]["policy"]["part"]["settings"][
        "arguments"
    ] == {
        "login": {"env": "GIVEN"},
        "client": {"openaiKey": "[secret]"},
        "max_tokens": 4096,
    }


def test_neither_prints_nor_a_traceback_show_a_key(yard, tmp_path):
    flags = "--scene", yard.source, "--task", "landing", "--out", tmp_path / "flights", "--debug"
    printed = printed_by("fly", "--policy", tmp_path / "made.toml", *flags)
    assert ("Traceback" in printed, "printed [" in printed, "madeUp" in printed) == (1, 1, 0)


def test_an_error_of_the_python_api_has_no_key_in_its_causes(yard, tmp_path):
    with pytest.raises(skytwin.SkyTwinError, match="refused") as caught:
        skytwin.fly(yard.source, "landing", tmp_path / "made.toml", out=tmp_path / "flights")
    told = "".join(traceback.format_exception(caught.value))
    assert ("in __init__" in told, "madeUp" in told) == (True, False)
