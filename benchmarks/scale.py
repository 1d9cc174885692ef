"""Importing a survey scene of 100 million splats, against one of 10 million. Linux only.

An import builds the chunks and the levels of detail. Each is timed in a new process, with the
kernels already compiled. At full size it needs 16 GB of scratch disk.
"""

import argparse
import multiprocessing
import os
import re
import resource
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np

from benchmarks.survey import survey_file
from skytwin_scene.splats.lod.build import merged_levels
from skytwin_scene.splats.lod.web import overview
from skytwin_scene.splats.store import open_splats

MOST_ANONYMOUS_BYTES = 4 * 10**9
MOST_REOPEN_SHARE = 0.01


@dataclass(frozen=True)
class Cost:
    wall_s: float
    processor_s: float
    anonymous_bytes: int

    def __str__(self) -> str:
        times = f"{self.wall_s:.3f} s, {self.processor_s:.3f} s of processor time"
        return f"{times}, {self.anonymous_bytes / 1e6:.0f} MB anonymous"


def _anonymous_bytes() -> int:
    return 1024 * int(re.findall(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def _open(path: Path, tiny: Path) -> Cost:
    # Sampling could miss a brief peak, so the kernel holds the limit too.
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_ANONYMOUS_BYTES, MOST_ANONYMOUS_BYTES))
    tiny.touch()
    merged_levels(open_splats(tiny))
    samples, done = [_anonymous_bytes()], threading.Event()

    def watch() -> None:
        while not done.wait(0.05):
            samples.append(_anonymous_bytes())

    threading.Thread(target=watch, daemon=True).start()
    wall_s, processor_s = time.perf_counter(), time.process_time()
    merged_levels(open_splats(path))
    done.set()
    return Cost(time.perf_counter() - wall_s, time.process_time() - processor_s, max(samples))


def opening_cost(path: Path, tiny: Path) -> Cost:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_open, path, tiny).result()


def measure(path: Path, cache: Path) -> tuple[Cost, Cost]:
    """The first open and the second. The file is read from the disk, even if it fits in memory."""
    os.environ["SKYTWIN_CACHE"] = str(cache)
    tiny = survey_file(cache, 1000)
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    first, second = opening_cost(path, tiny), opening_cost(path, tiny)
    store = open_splats(path)
    size_bytes = sum(file.stat().st_size for file in store.folder.rglob("*"))
    print(f"{path.name}: {path.stat().st_size / 1e9:.2f} GB, cache {size_bytes / 1e9:.2f} GB")
    print(f"  First open: {first}\n  Second open: {second}")
    for budget in (1000, 1_500_000):  # The first call loads the kernels.
        started_s = time.process_time()
        shown = len(overview(store, np.array([0, 0, 80.0]), 900, budget))
    print(f"  {shown:,} for a viewer: {time.process_time() - started_s:.2f} s of processor time")
    return first, second


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splats", type=int, default=100_000_000, help="in the larger scene")
    parser.add_argument("--keep", type=Path, help="a folder for the scenes, to use them again")
    settings, costs = parser.parse_args(), []
    # The smaller is imported before and after, so that a change of load favours neither.
    for count in (settings.splats // 10, settings.splats, settings.splats // 10):
        with tempfile.TemporaryDirectory() as scratch:
            costs.append(measure(survey_file(settings.keep or Path(scratch), count), Path(scratch)))
    (before, _), (large, again), (after, _) = costs
    small = Cost(*np.mean([astuple(before), astuple(after)], axis=0))
    print(f"Larger import over smaller: {large.wall_s / small.wall_s:.3g}")
    print(f"The same in processor time: {large.processor_s / small.processor_s:.3g}")
    figures = {
        "Second open over first": (again.wall_s / large.wall_s, MOST_REOPEN_SHARE),
        "Anonymous memory, GB": (large.anonymous_bytes / 1e9, MOST_ANONYMOUS_BYTES / 1e9),
    }
    for name, (figure, most) in figures.items():
        print(f"{name}: {figure:.3g} (at most {most:g})")
    if missed := [name for name, (figure, most) in figures.items() if figure > most]:
        sys.exit(f"Missed: {'; '.join(missed)}.")


if __name__ == "__main__":
    main()
