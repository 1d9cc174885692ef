"""Choosing where a suite flies, and how many of its episodes at once."""

import logging
import math
from dataclasses import dataclass, replace

from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.system import usable_cores
from skytwin_core.utils.text import count
from skytwin_eval.suites.evaluation import Executor
from skytwin_eval.suites.programs import needs_usual_port
from skytwin_eval.suites.suite import Suite
from skytwin_eval.suites.workers.pool import WorkerPool
from skytwin_eval.suites.workers.ray_executor import RayExecutor
from skytwin_hil.vehicles import VEHICLES
from skytwin_scene.render.backend import announce_renderer, uses_gsplat

log = logging.getLogger("skytwin")

_GPU_BATCH_SIZE = 8


@dataclass(frozen=True)
class ExecutorOptions:
    """The user's choices of where and how to fly. A value of None is chosen automatically."""

    workers: int | None = None
    ray: str | None = None
    gpus: float = 0.0
    batch_size: int | None = None

    @staticmethod
    def of(
        workers: int | None, ray: str | None, gpus: float | None, batch_size: int | None
    ) -> "ExecutorOptions":
        """Return a user's choices, or raise an error if they do not go together."""
        for flag, number in (("--workers", workers), ("--batch", batch_size)):
            if number is not None and number < 1:
                raise SkyTwinError(f"{flag} takes a number from 1 up.")
        if workers and ray:
            raise SkyTwinError("Give --workers or --ray, not both.")
        if gpus is not None and not ray:
            raise SkyTwinError("--gpus is for --ray. On this machine, a GPU is used if it can be.")
        return ExecutorOptions(workers, ray, gpus or 0.0, batch_size)


def executor_for(options: ExecutorOptions, suite: Suite, episodes: int | None) -> Executor:
    """Return a pool of local workers, or a Ray executor, sized for this many episodes.

    Their number is None if it depends on their results.
    """
    shares_port = any(needs_usual_port(variant.policy.part) for variant in suite.variants)
    if shares_port and not options.ray and options.workers != 1:
        log.info("Its programs share one port. Put {port} or {address} in `run` to fly several.")
        options = replace(options, workers=1)
    return _executor(options, episodes, _autopilot_limits(suite), suite.file.frames != "none")


def rendering_executor(options: ExecutorOptions, episodes: int) -> Executor:
    """Return the executor for jobs that only render."""
    return _executor(options, episodes, limits=[], renders=True)


def _executor(
    options: ExecutorOptions, episodes: int | None, limits: list[int | None], renders: bool
) -> Executor:
    most_at_once = min(filter(None, limits), default=None)
    has_gpu = bool(options.gpus) if options.ray else uses_gsplat()
    # An autopilot keeps a core busy, so the cores, and not the GPU, set how many fly at once.
    is_batched = has_gpu and not limits
    batch_size = options.batch_size or (_GPU_BATCH_SIZE if is_batched else 1)
    if most_at_once == 1 and (options.ray or batch_size > 1):
        raise SkyTwinError(
            "This autopilot is tied to one instance, so it flies one episode at a time. Leave "
            "`instance` out of the vehicle, and put {instance} in a launch command."
        )
    if options.ray:
        return RayExecutor(options.ray, batch_size, options.gpus)
    if renders:
        announce_renderer()
    cores = usable_cores()
    wanted = options.workers or (1 if is_batched else cores)
    workers = min(wanted, most_at_once or wanted)
    if episodes is not None:
        workers = min(workers, math.ceil(episodes / batch_size))
        log.info("Flying %s on %s.", count(episodes, "episode"), count(workers, "worker"))
    return WorkerPool(workers, batch_size, max(cores // workers, 1))


def _autopilot_limits(suite: Suite) -> list[int | None]:
    """Return how many of each variant's simulated autopilot, if it has one, can run at once."""
    return [
        autopilot.most_at_once(variant.vehicle.part.settings)
        for variant in suite.variants
        if (autopilot := VEHICLES[variant.vehicle.part.kind].autopilot)
    ]
