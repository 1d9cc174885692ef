"""The same work on a Ray cluster. Ray places it, and tries it again when a node is lost.

A task flies in a worker process of ours, so a crash or a hang is recorded just as it is locally.
"""

import logging
import os
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.optional_deps import require
from skytwin_eval.suites.job import Job, JobOutcome
from skytwin_eval.suites.workers.pool import WorkerPool
from skytwin_replay.readers.index.file import SETTINGS

_RETRIES = 5
_JOBS_FOR_A_WORKER = 4
"""Jobs for each worker of a batched task. With one, the GPU would idle during the last flight."""
_TASKS_FOR_A_CORE = 2
_POLL_S = 5.0

_pools: dict[str | None, WorkerPool] = {}
"""This Ray worker's own pool, which is kept between tasks so that the policy stays loaded."""


class RayExecutor:
    """Flies jobs as tasks on a Ray cluster."""

    def __init__(self, address: str, batch_size: int = 1, gpus: float = 0.0) -> None:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        if address == "local":  # Despite its name, this keeps Ray to loopback on any system.
            os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        self._ray, self._batch_size = require("ray", extra="cluster"), batch_size
        options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
        if address == "local":
            options["include_dashboard"] = False
        try:
            self._ray.init(address, **options)
        except Exception as error:  # Ray raises that very class, among others.
            cause = str(error).strip().partition("\n")[0]
            raise SkyTwinError(f"--ray {address}: Ray did not start or answer. {cause}") from None
        if gpus and address == "local" and gpus > self._ray.cluster_resources().get("GPU", 0):
            self.close()
            raise SkyTwinError(f"--gpus {gpus:g}: Ray finds fewer on this machine.")
        # Unless `max_calls` says otherwise, Ray ends a GPU task's worker after each call.
        resources = {"num_cpus": 1, "num_gpus": gpus, "max_calls": 0, "max_retries": _RETRIES}
        self._task = self._ray.remote(**resources)(fly_on_this_node)

    def fly(self, jobs: Iterable[Job]) -> Iterator[JobOutcome]:
        remaining = iter(jobs)
        size = 1 if self._batch_size == 1 else self._batch_size * _JOBS_FOR_A_WORKER
        sent: dict[Any, list[Job]] = {}
        while True:
            # More than fit are asked for, which is what makes a cluster grow.
            most = _TASKS_FOR_A_CORE * max(self._ray.cluster_resources().get("CPU", 0), 1)
            while len(sent) < most and (chunk := list(islice(remaining, size))):
                sent[self._task.remote(chunk, self._batch_size)] = chunk
            if not sent:
                return
            for task in self._ray.wait(list(sent), timeout=_POLL_S)[0]:
                yield from self._outcomes(task, sent.pop(task))

    def close(self) -> None:
        self._ray.shutdown()

    def _outcomes(self, task: Any, jobs: list[Job]) -> list[JobOutcome]:
        try:
            return list(self._ray.get(task))
        except self._ray.exceptions.RayError as error:
            cause = str(error).strip().rpartition("\n")[2]
            return [job.broken("crashed", f"Ray could not fly it: {cause}") for job in jobs]


def fly_on_this_node(jobs: list[Job], batch_size: int) -> list[JobOutcome]:
    """Fly the jobs of one Ray task, in this Ray worker's own pool."""
    if not (run_file := jobs[0].settings.out / SETTINGS).is_file():
        why = f"A node does not see {run_file}. Put --out on a file system that all nodes share."
        return [job.broken("refused", why) for job in jobs]
    gpus = os.environ.get("CUDA_VISIBLE_DEVICES")
    if gpus not in _pools:
        while _pools:
            _pools.popitem()[1].close()
        _pools[gpus] = WorkerPool(workers=1, batch_size=batch_size)
    return list(_pools[gpus].fly(jobs))
