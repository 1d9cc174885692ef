"""Flying suites: two workers against one, and the driver's memory."""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, redirect_stdout
from io import StringIO
from pathlib import Path

from skytwin.cli.main import app
from skytwin_eval.suites.evaluation import Evaluation
from skytwin_eval.suites.suite import check_flights, read_suite
from skytwin_eval.suites.workers.pool import WorkerPool

LEAST_SPEED_UP = 1.7
MOST_MEMORY_GROWTH = 1.05
TURNS = 2
HUGE_BENCH_STEPS = 195_336 + 144_058

YARD = Path(__file__).parents[1] / "configs" / "scenes" / "yard"
LOOKING = """
scene = "demo"
seeds = 16
tasks = [{ kind = ["landing", "orbit-h", "orbit-r"] }]
policies.looking = { use = "policy.py:Looking", interface = "huge-bench" }
"""
BRIEF = f"""
scene = "{YARD}"
seeds = {{count}}
frames = "none"
tasks = {{{{ kind = "landing" }}}}
policies.brief = "policy.py:brief"
"""
POLICIES = '''
import numpy as np
from skytwin import Stop

class Looking:
    """It reads every picture that a HUGE-Bench model is given, and costs nothing itself."""

    def infer(self, observation):
        turn = float(np.asarray(observation["observation/image"]).mean()) / 40
        return {"actions": np.tile([0.3 * np.cos(turn), 0.3 * np.sin(turn), 0, 0.01], (20, 1))}

def brief(observation):
    return Stop()
'''


def write_suite(folder: Path, text: str) -> Path:
    (folder / "policy.py").write_text(POLICIES)
    (folder / "suite.toml").write_text(text)
    return folder / "suite.toml"


def rates(path: Path, workers: int) -> tuple[float, float]:
    """Episodes and steps a second, from the workers' start, each on one thread."""
    suite = read_suite(path)
    check_flights(suite)
    with tempfile.TemporaryDirectory() as out, closing(Evaluation(suite, Path(out))) as evaluation:
        began_s = time.perf_counter()
        with closing(WorkerPool(workers, threads=1)) as pool:
            results = [outcome.row.result for outcome in evaluation.fly(pool)]
        took_s = time.perf_counter() - began_s
    assert all(results)
    return len(results) / took_s, sum(5 * result.duration_s for result in results) / took_s


def _driver_peak_mb(*words: str) -> float:
    with redirect_stdout(StringIO()):
        app(["eval", *words], standalone_mode=False)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def driver_peak_mb(*words: object) -> float:
    """Of the whole command, in a new process. Linux only."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_driver_peak_mb, *map(str, words)).result()


def measure_speed(folder: Path) -> float:
    path = write_suite(folder, LOOKING)
    turns = [(rates(path, 1), rates(path, 2)) for _ in range(TURNS)]
    (one, _), (two, steps_s) = (max(side) for side in zip(*turns, strict=True))
    print(f"Episodes a second: {one:.2f} on one worker, {two:.2f} on two")
    minutes = HUGE_BENCH_STEPS / steps_s / 60
    print(f"Two fly {steps_s:.0f} steps a second: {minutes:.1f} min for HUGE-Bench's test steps")
    return two / one


def measure_memory(folder: Path) -> float:
    peaks_mb = []
    for count in (1000, 10_000):
        words = write_suite(folder, BRIEF.format(count=count)), "--out", folder / str(count)
        peaks_mb.append(driver_peak_mb(*words))
        gated_mb = driver_peak_mb(*words, "--gate", "collision<=0")
        print(f"{count:,} episodes: the driver peaks at {peaks_mb[-1]:.0f} MB;", end=" ")
        print(f"run again with a gate, at {gated_mb:.0f} MB")
    return peaks_mb[1] / peaks_mb[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["speed", "memory"])
    only, missed = parser.parse_args().only, []
    with tempfile.TemporaryDirectory() as scratch:
        if only in (None, "speed"):
            speed_up = measure_speed(Path(scratch))
            print(f"Two workers over one: {speed_up:.2f} (at least {LEAST_SPEED_UP})")
            missed += ["speed"] * (speed_up < LEAST_SPEED_UP)
        if only in (None, "memory"):
            growth = measure_memory(Path(scratch))
            print(f"Memory at 10,000 over 1,000: {growth:.3f} (at most {MOST_MEMORY_GROWTH})")
            missed += ["memory"] * (growth > MOST_MEMORY_GROWTH)
    if missed:
        sys.exit(f"Missed: {', '.join(missed)}.")


if __name__ == "__main__":
    main()
