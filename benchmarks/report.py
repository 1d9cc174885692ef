"""The size of a report of 1,000 episodes, and of 200,000, and the time to write it.

The rollouts are those of the scoring benchmark: synthetic, and most with a fault. They are shown
over the demo town's splats, so every map and every frame is a full picture. The large run repeats
their results. The baseline for time is reading and analysing the 1,000 episodes, which any report
of them must do.
"""

import re
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from benchmarks.scoring import write_run
from skytwin_replay.episode.scene_resolver import SceneResolver
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.readers.base import LoadOptions
from skytwin_replay.runs.run import load_run
from skytwin_viewer.report import report

TARGET_MB = 10
REPEATS = 200
PARTS = {
    "cards and frames": r"<template.*?</template>|<article.*?</article>",
    "ground": r"<image .*?/>",
    "table": r"<tbody>.*?</table>",
}


def measure(label, runs, baseline_s):
    start = time.process_time()
    page = report(runs)
    took_s = time.process_time() - start
    size_mb = len(page.encode()) / 1e6
    print(f"{label}: {size_mb:.1f} MB in {took_s:.0f} s, {took_s / baseline_s:.1f} × the baseline")
    for name, pattern in PARTS.items():
        print(f"  {name:18}{sum(map(len, re.findall(pattern, page, re.DOTALL))) / 1e6:5.1f} MB")
    for note in re.findall(r'left-out">(.*?)</p>', page):
        print(" ", re.sub("<.*?>", "", note))
    return size_mb


def main():
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        write_run(root)
        run = load_run(
            [root / "rollouts"],
            LoadOptions(SceneResolver("demo"), stages=root / "stages", rules=ScoringConfig()),
        )
        report([replace(run, results=run.results[:1])])  # Compiling happens once.
        start = time.process_time()
        for index in range(len(run.results)):
            run.replay(index)
        baseline_s = time.process_time() - start
        print(f"Reading and analysing {len(run.results):,} episodes: {baseline_s:.0f} s")
        large = replace(run, results=[*run.results] * REPEATS, sources=[*run.sources] * REPEATS)
        sizes_mb = [
            measure(f"{len(each.results):,} episodes", [each], baseline_s) for each in (run, large)
        ]
    print(f"The target is under {TARGET_MB} MB.")
    raise SystemExit(max(sizes_mb) >= TARGET_MB)


if __name__ == "__main__":
    main()
