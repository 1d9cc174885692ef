"""How soon two commands answer, beside a checkout of another commit.

    python -m benchmarks.start_up score CHECKOUT LOG
    python -m benchmarks.start_up demo CHECKOUT

`score` scores one flight log. `demo` runs until a browser with no GPU shows the verdict and the
town's splats. SkyTwin's and numba's caches start empty each time, and Python's bytecode does not.
"""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

from benchmarks.forward_frames import environment_of
from benchmarks.viewer_frames import inside
from tests.support.browser import launched, visit
from tests.support.commands import serving

HERE = Path(__file__).parent.parent
SCORE_TARGET, DEMO_TARGET = 2.5, 2.0
ROUNDS = 7


@contextmanager
def first_use(checkout):
    """Work in a checkout, and yield the variables that give it empty caches."""
    with tempfile.TemporaryDirectory() as scratch, inside(checkout):
        caches = {"SKYTWIN_CACHE": f"{scratch}/skytwin", "NUMBA_CACHE_DIR": f"{scratch}/numba"}
        yield environment_of(checkout) | caches | {"PYTHONDONTWRITEBYTECODE": ""}


def score_s(checkout, log):
    with first_use(checkout) as env:
        before_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        command = [sys.executable, "-m", "skytwin", "score", log]
        subprocess.run(command, env=os.environ | env, capture_output=True, check=True)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before_s


def compare_scores(other, log):
    _, *rounds_s = [(score_s(HERE, log), score_s(other, log)) for _ in range(ROUNDS + 1)]
    here_s, there_s = map(statistics.median, zip(*rounds_s, strict=True))
    print(f"{here_s:.2f} s of processor time here, {there_s:.2f} s there: {there_s / here_s:.2f} ×")
    return there_s / here_s >= SCORE_TARGET


def demo_s(browser, checkout):
    """The wall time until the picture, and the processor time of the command's processes."""
    with first_use(checkout) as env:
        began_s = time.monotonic()
        with serving("demo", "--no-browser", env=env) as (url, process):
            print(f"{checkout}: serving after {time.monotonic() - began_s:.1f} s")
            page = visit(browser, url)
            page.wait_for_function(
                "/splats shown/.test(document.getElementById('status').textContent)", timeout=0
            )
            assert "clock tower" in page.inner_text("#verdict")
            wall_s, command = time.monotonic() - began_s, psutil.Process(process.pid)
            used_s = sum(sum(each.cpu_times()[:4]) for each in (command, *command.children(True)))
            print(f"{checkout}: a picture after {wall_s:.1f} s; {used_s:.1f} s of processor time")
            page.close()
    return wall_s, used_s


def compare_demos(other):
    with launched() as browser:
        here_s, there_s = demo_s(browser, HERE), demo_s(browser, other)
    wall, processor = (there / here for here, there in zip(here_s, there_s, strict=True))
    print(f"{wall:.2f} × as fast by the clock, and {processor:.2f} × by processor time")
    return wall >= DEMO_TARGET


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["score", "demo"])
    parser.add_argument("checkout", type=Path, help="the version to compare with")
    parser.add_argument("log", type=Path, nargs="?", help="the flight log to score")
    settings = parser.parse_args()
    other = settings.checkout.resolve()
    if settings.what == "demo":
        raise SystemExit(not compare_demos(other))
    if settings.log is None:
        parser.error("score needs a log")
    raise SystemExit(not compare_scores(other, settings.log.resolve()))


if __name__ == "__main__":
    main()
