"""Someone who types what a page says, in a folder that has whatever the page takes for granted."""

import re
import signal
import socket
import subprocess
import sys
from itertools import pairwise
from pathlib import Path
from string import Template
from urllib.request import ProxyHandler, build_opener

from typer.testing import CliRunner

import skytwin
from skytwin.cli.main import app
from skytwin_hil.flight.options import read_vehicle
from skytwin_scene.procedural.load import demo_scene_file
from tests.manual import stand_ins

_VARIABLES = {"HF_LEROBOT_HOME": ".", "HUGE_DATA_3D_ROOT": "data_3d", "STAGES": "stage_annotations"}
_USUAL_SERVER = re.compile(r"ws://(127\.0\.0\.1|localhost):8000")
_WRITTEN = ("--out", "--to", "--json", "--junit", "--allow")
_IS_SERVING = "Ctrl-C stops it"
_NO_BROWSER = ["--port", "0", "--no-browser"]
_LESS = {"fly": ["--frames", "read"], "generate": ["--episodes", "1", "--test-episodes", "1"]}
"""Flags that only make less of the same."""


class Stock:
    """Each stand-in is made once, when a page first needs it."""

    def __init__(self, data, folder):
        self._makers, self._folder = stand_ins.makers(data), folder

    def supply(self, word):
        path = Path(re.split(r"[#:]", word)[0])
        name = next((str(p) for p in (path, *path.parents) if str(p) in self._makers), None)
        if name and not Path(name).exists():
            first_name, make = self._makers[name]
            made = self._folder / first_name.replace("/", "-") / Path(first_name).name
            if not made.exists():
                made.parent.mkdir()
                make(made)
            stand_ins.copy(made, Path(name))


class Reader:
    """In the working folder. `server_url` stands in for the openpi server at the usual port."""

    def __init__(self, stock, server_url):
        self._stock, self._server_url = stock, server_url
        self._names = {"skytwin": skytwin}
        exec(stand_ins.POLICIES + "MyPolicy = Policy", self._names)

    def run_python(self, code):
        for text in re.findall(r'"([^"]+)"', code):
            self._stock.supply(text)
        exec(code, self._names)

    def run_command(self, arguments):
        """Its exit status and its output."""
        words = [self._filled_in(Template(word).safe_substitute(_VARIABLES)) for word in arguments]
        self._supply(words)
        _check_needs_no_autopilot(words)
        words += _LESS.get(words[0], [])
        if words[0] == "serve-renders":
            return _until_it_serves([*words, "--port", "0"])
        if _opens_a_page(words):
            return _until_it_serves([*words, *_NO_BROWSER])
        done = CliRunner().invoke(app, words, catch_exceptions=False)
        return done.exit_code, done.output

    def _filled_in(self, text):
        return _USUAL_SERVER.sub(self._server_url, text).replace("/data/out", "out")

    def _supply(self, words):
        for before, word in pairwise(words):
            if (before, word) == ("--scene", "survey") and not Path(word).exists():
                Path(word).symlink_to(demo_scene_file().parent)  # Imported, with places marked.
            elif before not in _WRITTEN:
                self._stock.supply(word)
            if word.endswith(".toml") and Path(word).is_file():
                Path(word).write_text(text := self._filled_in(Path(word).read_text("utf-8")))
                for named in re.findall(r'^[^#]*?"([^"#]+)"', text, re.MULTILINE):
                    self._stock.supply(named)


def _check_needs_no_autopilot(words):
    """A test must never wait for one, let alone reach one that happens to be there."""
    kinds = {read_vehicle(word)[0].kind for flag, word in pairwise(words) if flag == "--vehicle"}
    assert kinds <= {"kinematic", "quadrotor"}, "Give it its reason in NOT_RUN."
    assert not {"--connect", "--px4", "--ray"} & set(words), "Give it its reason in NOT_RUN."


def _opens_a_page(words):
    always = words[0] in ("view", "demo") or words[:2] == ["scene", "edit"]
    return (always and "--no-view" not in words) or bool({"--view", "--scale"} & set(words))


def _until_it_serves(words):
    """Then it is asked something, and Ctrl-C is pressed. A flight is first let end."""
    awaited, output = [_IS_SERVING], ""
    if words[0] == "fly":  # Its report is the last thing that it speaks of.
        words, awaited = [*words, "--junit", "flown.xml"], [_IS_SERVING, "flown.xml"]
    elif words[0] == "demo":
        awaited.append("episodes are all in")
    command = [sys.executable, "-u", "-m", "skytwin", *words]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, **pipes) as process:
        try:
            while not all(text in output for text in awaited):
                output += (line := process.stdout.readline())
                assert line, output
            _ask(re.search(r"at (\S+) \(Ctrl-C", output)[1])
            process.send_signal(signal.SIGINT)
            output += process.communicate(timeout=600)[0]
            return process.returncode, output
        finally:
            process.kill()


def _ask(address):
    if address.startswith("http://127.0.0.1:"):
        with build_opener(ProxyHandler({})).open(address, timeout=60) as page:
            assert b"<html" in page.read().lower()
    else:
        port = int(address.removeprefix("127.0.0.1:"))
        with socket.create_connection(("127.0.0.1", port), timeout=60) as renders:
            renders.sendall(b"{}\n")
            assert renders.recv(1) == b"{"
