"""Inside a worker: flying one job after another, with the scene and the policy kept loaded."""

import logging
import threading
import time
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path

from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.registry import plugin_digests
from skytwin_eval.suites.job import Job, JobOutcome
from skytwin_eval.suites.resume.digests import code_digest, files_digest, scene_digest
from skytwin_eval.suites.timing import TimingFlight
from skytwin_hil.flight.flight import Flight
from skytwin_hil.flight.resolve import FlightRequest, ResolvedFlight
from skytwin_hil.flight.runner import PolicyRunner, result_of
from skytwin_hil.policies import make_policy
from skytwin_hil.policies.base import Policy
from skytwin_hil.policies.python.loading import cause_of
from skytwin_hil.sim.flight import SimFlight, commander_of, running
from skytwin_hil.sim.resolve import ResolvedSim, resolve_sim
from skytwin_hil.sim.settings import PROGRAM
from skytwin_hil.vehicles.errors import (
    BusyError,
    PolicyError,
    PolicyStallError,
    RenderError,
    ServerError,
)
from skytwin_replay.analysis.result import Result
from skytwin_replay.episode.config import ComponentConfig, FlightSpec
from skytwin_replay.episode.scene_resolver import SceneResolver
from skytwin_replay.episode.task_kinds import TASKS
from skytwin_replay.readers.base import LoadOptions, Source
from skytwin_replay.runs.addresses import source_at, sources_at, split_address
from skytwin_scene.load import open_scene
from skytwin_scene.render import Renderer, Renderers, renderer_for

log = logging.getLogger("skytwin")

_BUSY_PAUSE_S = 1.0


class SharedScene:
    """The scene and the renderer that a worker keeps from one flight to the next."""

    def __init__(self, renderers: Renderers = renderer_for) -> None:
        self._renderers = renderers
        self._open = lru_cache(maxsize=1)(self._opened)
        self._sources = lru_cache(maxsize=2)(_sources_in)

    def flight(self, job: Job) -> Flight:
        scenes, renderer = self._open(job.spec.scene, job.scene_digest, job.spec.lod_px)
        resolved = self._resolve(job.spec, job.task_digest, scenes)
        kind, path = (TimingFlight, None) if job.is_timing else (Flight, job.path)
        return kind(
            resolved.spec, path, scene=resolved.scene, task=resolved.setup, renderer=renderer
        )

    def do(self, job: Job, stop_if_asked: Callable[[], None]) -> None:
        """Do the work that a job has in place of a flight."""
        assert job.work
        scenes, renderer = self._open(job.spec.scene, job.scene_digest, job.spec.lod_px)
        scene = scenes.find(None, None)
        assert scene
        job.work(scene, renderer, stop_if_asked)

    def simulation(self, job: Job) -> tuple[ResolvedSim, Renderer | None]:
        """Return the simulation of a job whose policy is a program, and the renderer to share."""
        scenes, renderer = self._open(job.spec.scene, job.scene_digest, job.spec.lod_px)
        if job.spec.task and job.spec.task not in TASKS:
            self._source(job.spec, job.task_digest)
        scene = scenes.find(None, None)
        assert scene is not None, "it was given"
        return resolve_sim(job.spec, scene), renderer

    def _opened(
        self, source: str, digest: str, lod_px: float | None
    ) -> tuple[SceneResolver, Renderer | None]:
        scene = open_scene(source)
        if scene_digest(scene) != digest:
            raise SkyTwinError(f"The scene {source} is not the one that this run began with.")
        return SceneResolver(scene), self._renderers(scene, lod_px)

    def _resolve(self, spec: FlightSpec, digest: str, scenes: SceneResolver) -> ResolvedFlight:
        request = FlightRequest(spec.task, scenes, spec, spec.interface, renderers=self._renderers)
        if spec.task in TASKS:
            return request.resolve()
        return request.resolve_episode(spec.task, self._source(spec, digest))

    def _source(self, spec: FlightSpec, digest: str) -> Source:
        # One file may hold thousands of tasks, so it is not listed anew for each.
        path = split_address(spec.task)[0]
        listed = self._sources(path, spec.stages).get(spec.task)
        source = listed or source_at(spec.task, LoadOptions(stages=spec.stages))[1]
        if files_digest(source.files) != digest:
            raise SkyTwinError(f"The tasks of {path} are not those that this run began with.")
        return source


class JobRunner:
    """Flies one job at a time, with a policy that stays loaded."""

    def __init__(self, scene: SharedScene, stopping: threading.Event) -> None:
        self._scene, self._stopping = scene, stopping
        self._runner = PolicyRunner()

    def fly(self, job: Job) -> JobOutcome:
        began_s = time.monotonic()
        try:
            if job.work:
                _check_code(job)
                self._scene.do(job, self._stop_if_asked)
                return job.worked(time.monotonic() - began_s)
            if job.is_timing:
                return job.timed(self._latency_s(job), time.monotonic() - began_s)
            return job.flown(self._when_free(job), time.monotonic() - began_s)
        except (ServerError, RenderError) as error:
            return job.broken("crashed", str(error), time.monotonic() - began_s)
        except SkyTwinError as error:
            return job.broken("refused", str(error), time.monotonic() - began_s)
        except Exception as error:
            log.exception("%s failed:", job.file)
            return job.broken("crashed", cause_of(error), time.monotonic() - began_s)

    def close(self) -> None:
        self._runner.close()

    def _when_free(self, job: Job) -> Result:
        """Fly a job, and wait for a free PX4 instance if there are more workers than instances."""
        while True:
            try:
                return self._result(job)
            except BusyError:
                time.sleep(_BUSY_PAUSE_S)

    def _latency_s(self, job: Job) -> float:
        flight, failure = self._flown(job)
        assert isinstance(flight, TimingFlight)
        # After a stall its thread may still run, so the worker must be replaced, as after a crash.
        if isinstance(failure, PolicyStallError):
            raise ServerError(str(failure))
        if flight.latency_s is None:
            raise failure or SkyTwinError("Its flight ended before it had answered.")
        return flight.latency_s

    def _result(self, job: Job) -> Result:
        job.clear_files()
        result = result_of(self._flown(job)[0])
        if job.settings.ulogs == "none" or (job.settings.ulogs == "failed" and result.success):
            job.delete_autopilot_log()
        return result

    def _flown(self, job: Job) -> tuple[Flight, PolicyError | None]:
        """Fly a job, and return its flight, which has ended, and its policy's error."""
        _check_code(job)
        job.vehicle_pin.check()  # For every job, as each starts an autopilot from those files.
        if job.spec.policy.kind == PROGRAM:
            return self._simulated(job), None
        flight = self._scene.flight(job)
        flight.listeners.append(self._stop_if_asked)
        failure = self._runner.fly(flight, partial(_load_policy, job))
        if isinstance(failure, ServerError):
            raise failure  # As a result, it would count against the policy, and never fly again.
        return flight, failure

    def _simulated(self, job: Job) -> Flight:
        job.policy_pin.check()
        resolved, renderer = self._scene.simulation(job)
        commander = commander_of(resolved)
        assert commander is not None, "a suite's program has `run` or `mission`"
        with running(resolved) as simulation:
            flight = SimFlight(resolved, simulation, job.path, renderer)
            flight.listeners.append(self._stop_if_asked)
            flight.fly(commander)
        return flight

    def _stop_if_asked(self, report: object = None) -> None:
        if self._stopping.is_set():
            raise KeyboardInterrupt


def _check_code(job: Job) -> None:
    """Raise an error if this worker has other code or plugins than the job's run."""
    if code_digest() != job.settings.code:
        raise SkyTwinError(f"A worker has SkyTwin {code_digest()}, not {job.settings.code}.")
    for package, digest in job.settings.plugins.items():
        if plugin_digests().get(package) != digest:
            raise SkyTwinError(f"A worker lacks the plugin {package} {digest}. Install it.")


def _sources_in(path: Path, stages: Path | None) -> dict[str, Source]:
    return sources_at(str(path), LoadOptions(stages=stages))[0]


def _load_policy(job: Job, policy: ComponentConfig, interface_kind: str) -> Policy:
    job.policy_pin.check()
    return make_policy(policy, interface_kind)
