"""What the tests of suites share: small suites in the yard, and policies that misbehave."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager

import pyarrow.parquet as pq
from typer.testing import CliRunner

from skytwin.cli.main import app
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.readers.base import LoadOptions
from skytwin_replay.runs.run import load_run

POLICIES = '''
import ctypes, os, pathlib, random, time
import numpy as np
from skytwin import Stop, Velocity


class Wanderer:
    """Its way depends on what it sees, and on both of the shared random generators."""

    def __init__(self, pause_s=0.0, draws=True):
        self.pause_s, self.draws = pause_s, draws

    def act(self, observation):
        time.sleep(self.pause_s)
        seen = float(next(iter(observation.images.values())).mean()) / 255
        drawn = (random.random(), np.random.rand()) if self.draws else (0.5, 0.5)
        return Velocity((5 * drawn[0], 5 * drawn[1], seen)) if observation.step < 5 else Stop()


class Counter:
    """It keeps its own count of the steps, and imports torch only when it is first asked."""

    def reset(self):
        self.steps = 0

    def act(self, observation):
        import torch

        self.steps += 1
        return Velocity(torch.randn(3).numpy()) if self.steps < 6 else Stop()


one_for_all = Counter()


class Unlucky:
    """It misbehaves in each task whose instruction has those words, while a file exists."""

    def __init__(self, how, words, cursed):
        self.how, self.words, self.cursed = how, words, pathlib.Path(cursed)

    def act(self, observation):
        if observation.step == 2 and self.words in observation.instruction and self.cursed.exists():
            if self.how == "crash":
                ctypes.string_at(0)
            if self.how == "hang":  # In C, holding the interpreter, where no timeout of ours runs.
                ctypes.PyDLL(None).sleep(600)
            time.sleep(600)
        time.sleep(0.02)
        return Velocity((1, 0, 0)) if observation.step < 5 else Stop()
'''
EYE = '{ kind = "native", cameras = [{ name = "eye", width = 16, height = 12, pitch_deg = -45 }] }'
TWO_KINDS = 'kind = ["landing", "orbit-h"]'


def write_suite(folder, yard, text, tasks='kind = "landing"', head=""):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "mine.py").write_text(POLICIES)
    path = folder / "suite.toml"
    path.write_text(f'scene = "{yard.source}"\n{head}\n[[tasks]]\n{tasks}\n{text}\n')
    return path


def policy(name, kind, arguments=""):
    lines = ['kind = "python"', f'object = "mine.py:{kind}"', f"arguments = {{ {arguments} }}"]
    return "\n".join([f"[policies.{name}]", *lines, f"interface = {EYE}", ""])


def evaluate(suite, out, *flags):
    """The exit status and the output. An error is raised as it is."""
    words = ["eval", str(suite), "--out", str(out), *map(str, flags)]
    done = CliRunner().invoke(app, words, catch_exceptions=False, env={"COLUMNS": "200"})
    return done.exit_code, done.stdout


def command(*words, tmp_path):
    """The exit status, the output and the JSON."""
    file = tmp_path / "out.json"
    words = [*map(str, words), "--json", str(file)]
    done = CliRunner().invoke(app, words, catch_exceptions=False, env={"COLUMNS": "200"})
    return done.exit_code, done.stdout, json.loads(file.read_text())


def opened(path):
    return load_run([path], LoadOptions(rules=ScoringConfig()))


def rows_of(folder):
    return pq.read_table(folder / "results.parquet").to_pylist()


def results_in(out):
    """Every cell of every index, but the time taken and the size of the file."""
    rows = (row for index in sorted(out.rglob("results.parquet")) for row in rows_of(index.parent))
    return [row | {"wall_s": None, "size_bytes": None} for row in rows]


@contextmanager
def under_way(suite, out, *flags, after):
    """The command in a process of its own, once it has begun so many episodes."""
    words = [sys.executable, "-m", "skytwin", "eval", suite, "--out", out, *map(str, flags)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(words, **pipes) as process:
        try:
            end_s = time.monotonic() + 240
            while len(list(out.rglob("*.mcap"))) < after:
                assert process.poll() is None, process.stdout.read()
                assert time.monotonic() < end_s
                time.sleep(0.02)
            yield process
        finally:
            process.kill()
