"""`scene import` on a synthetic DJI Terra export of 100 million splats, against 10. Linux only.

Each import runs in a new process. At full size it needs 12 GB of scratch disk.
"""

import argparse
import multiprocessing
import re
import resource
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.scale import MOST_ANONYMOUS_BYTES, Cost
from benchmarks.survey import survey_file
from skytwin_scene.importers.terra.importer import import_terra

MOST_TIME_RATIO = 12

_METADATA = (
    "<ModelMetadata><SRS>ENU:30.25,119.9</SRS><SRSOrigin>0,0,100</SRSOrigin></ModelMetadata>"
)


def _import(splats: Path, folder: Path) -> None:
    block = folder / "export/3dgs_ply/Block0/LOD0"
    block.mkdir(parents=True)
    (block / "point_cloud.ply").symlink_to(splats.resolve())
    (folder / "export/3dgs_ply/metadata.xml").write_text(_METADATA)
    import_terra(folder / "export", folder / "scene")


def _cost(splats: Path, tiny: Path) -> Cost:
    # Sampling could miss a brief peak, so the kernel holds the limit too.
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_ANONYMOUS_BYTES, MOST_ANONYMOUS_BYTES))
    samples_kb, done = [0], threading.Event()

    def watch() -> None:
        while not done.wait(0.05):
            status = Path("/proc/self/status").read_text()
            samples_kb.append(int(re.findall(r"RssAnon:\s*(\d+)", status)[0]))

    threading.Thread(target=watch, daemon=True).start()
    with tempfile.TemporaryDirectory() as scratch:
        _import(tiny, Path(scratch, "warm-up"))
        wall_s, processor_s = time.perf_counter(), time.process_time()
        _import(splats, Path(scratch))
        done.set()
        spent_s = time.perf_counter() - wall_s, time.process_time() - processor_s
    return Cost(*spent_s, 1024 * max(samples_kb))


def measure(folder: Path, count: int) -> Cost:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        cost = pool.submit(_cost, survey_file(folder, count), survey_file(folder, 1000)).result()
    print(f"{count:,} splats: {cost}", flush=True)
    return cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splats", type=int, default=100_000_000, help="in the larger export")
    parser.add_argument("--keep", type=Path, help="a folder for the generated splats")
    settings = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = settings.keep or Path(scratch)
        small, large = (measure(folder, settings.splats // n) for n in (10, 1))
    ratio = large.processor_s / small.processor_s
    print(f"Larger over smaller, in processor time: {ratio:.3g} (at most {MOST_TIME_RATIO})")
    if ratio > MOST_TIME_RATIO:
        sys.exit("Missed.")


if __name__ == "__main__":
    main()
