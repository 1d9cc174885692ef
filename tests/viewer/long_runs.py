"""Runs of very many made-up results, which share one small episode."""

import random
from dataclasses import replace
from pathlib import Path

from skytwin_replay.analysis.verdict import Diagnosis
from skytwin_replay.readers.base import Source
from tests.support.filming import flight, run_of
from tests.support.scenes.yard import wall_task

CAUSES = ("none", "none", "collision", "drift", "early_stop", "wrong_altitude", "unknown")
TASKS = ("landing", "orbit-h", "mapping", "traversal")


def long_run(count, scenes=200, seed=0):
    """The run, and a list that gets the number of each episode that is read."""
    episode, chance, read = (
        flight(wall_task().route.positions_m, wall_task()),
        random.Random(seed),
        [],
    )
    small = run_of(episode, name=f"run-{seed}")
    (model,) = small.results

    def source(number):
        path = Path(f"run-{seed}/{number // 1000}/flight-{number}.mcap")
        return Source(path, path.stem, (path,), lambda: read.append(number) or episode)

    def result(number, source):
        cause = chance.choice(CAUSES)
        place_m = None if cause == "none" else (chance.uniform(0, 99), chance.uniform(0, 99), 5)
        return replace(
            model,
            path=str(source.path),
            name=source.name,
            key=str(number),
            task=TASKS[number % len(TASKS)],
            scene=f"site {number % scenes}",
            instruction=f"Fly to gate {number % 977}.",
            success=cause == "none",
            metrics=model.metrics | {"avg_tcr": chance.random(), "collision": cause == "collision"},
            diagnosis=Diagnosis(cause, f"It was {cause}.", position_m=place_m),
        )

    sources = tuple(map(source, range(count)))
    return replace(small, results=tuple(map(result, range(count), sources)), sources=sources), read
