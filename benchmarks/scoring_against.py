"""Scoring 1,000 rollouts here, as a multiple of the time that another checkout takes.

The two run at once on one core, so that whatever else the machine does slows both alike.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.scoring import write_run, write_town

TARGET = 1.3
ROUNDS = 5
HERE = Path(__file__).parent.parent
WORKER = """
import os, sys, tempfile
from pathlib import Path
from benchmarks.scoring import load_s

os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
root = Path(sys.argv[1])
for _ in sys.stdin:
    os.environ["SKYTWIN_CACHE"] = tempfile.mkdtemp(dir=root)
    print(load_s(root, root / "rollouts"), flush=True)
"""


def start_worker(checkout, root):
    folders = [checkout, *(checkout / name for name in ("scene", "replay", "hil", "viewer"))]
    return subprocess.Popen(
        [sys.executable, "-c", WORKER, root],
        cwd=checkout,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, folders))},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def one_round_s(workers):
    for worker in workers:
        print(file=worker.stdin, flush=True)
    return [float(worker.stdout.readline()) for worker in workers]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="the version to compare with")
    other = parser.parse_args().checkout.resolve()
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        write_run(root)
        write_town(root / "town.obj")
        with start_worker(HERE, root) as here, start_worker(other, root) as there:
            one_round_s([here, there])  # Compiling happens once for an installation.
            rounds_s = [one_round_s([here, there]) for _ in range(ROUNDS)]
    for here_s, there_s in rounds_s:
        print(f"{here_s:5.1f} s here, {there_s:5.1f} s there: {here_s / there_s:.2f}")
    ratio = statistics.median(here_s / there_s for here_s, there_s in rounds_s)
    print(f"{ratio:.2f} times as long; the target is at most {TARGET}")
    raise SystemExit(ratio > TARGET)


if __name__ == "__main__":
    main()
