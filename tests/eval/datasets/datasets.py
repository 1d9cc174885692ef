"""Writing small datasets, and reading them without SkyTwin's reader."""

import io
import json
import threading
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import PIL.Image
import pyarrow.parquet as pq

from skytwin_eval.datasets import write
from skytwin_eval.suites.workers.executors import ExecutorOptions
from skytwin_eval.suites.workers.job_runner import JobRunner, SharedScene
from skytwin_hil.tasks import generate_task
from skytwin_replay.episode.task import Route

GROUND_Z_M = 7.0


class InProcess:
    """Does a worker's jobs here, which saves starting one. `before` is called with each."""

    def __init__(self, before):
        self._runner, self._before = JobRunner(SharedScene(), threading.Event()), before

    def fly(self, jobs):
        for job in jobs:
            self._before(job)
            yield self._runner.fly(job)

    def close(self):
        self._runner.close()


def write_here(plan, out, before=lambda job: None):
    with patch.object(write, "rendering_executor", lambda *_: InProcess(before)):
        write.write_dataset(plan, out, ExecutorOptions())


def short_task(*arguments, **options):
    """Two rows of each stage, since rendering is what takes the time."""
    task = generate_task(*arguments, **options)
    rows = [row for stage in task.route.stages for row in (stage.first, stage.last)]
    stages = (replace(s, first=2 * n, last=2 * n + 1) for n, s in enumerate(task.route.stages))
    route = Route(task.route.positions_m[rows], task.route.yaw_rad[rows], tuple(stages))
    return replace(task, route=route, step_budget=len(rows) - 1)


def table(out, split, index, folder="task_overall"):
    path = out / f"{folder}/{split}/data/chunk-000/episode_{index:06d}.parquet"
    return pq.read_table(path).to_pydict()


def pixels(cell):
    return np.array(PIL.Image.open(io.BytesIO(cell["bytes"])))


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}
