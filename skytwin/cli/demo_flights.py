"""The demo's flights: the expert on every task and on routes with a fault added, then a learner."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

import skytwin_hil
from skytwin.cli import demo_learner
from skytwin_core.files.access import fingerprint, written_whole
from skytwin_core.files.file_cache import demo_entry
from skytwin_core.utils.arrays import Floats
from skytwin_hil.flight.flight import Flight
from skytwin_hil.flight.runner import run_episode
from skytwin_hil.policies.expert import Expert
from skytwin_hil.tasks import Length, generate_task, mixed_seed
from skytwin_replay.episode.config import ComponentConfig, FlightSpec, Frames
from skytwin_replay.episode.mcap.reader import read_recording
from skytwin_replay.episode.scene_resolver import SceneResolver
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.episode.task import Route, Stage, Task
from skytwin_replay.episode.task_kinds import TaskKind
from skytwin_replay.readers.base import LoadOptions
from skytwin_replay.runs.run import analyse_episode
from skytwin_scene.scene import Scene

_KINEMATIC = ComponentConfig("kinematic")
_QUADROTOR = ComponentConfig("quadrotor", {"pacing": "stream"})
_HUGE_BENCH = ComponentConfig("huge-bench")
_AHEAD = ComponentConfig("native", {"cameras": [{"name": "front", "width": 288, "height": 216}]})
_TO_THE_RIGHT = ComponentConfig(
    "native",
    {"cameras": [{"name": "right", "width": 288, "height": 216, "yaw_deg": -90, "pitch_deg": -35}]},
)


def _main_stage(route: Route) -> Stage:
    return next(stage for stage in route.stages if stage.main)


def _ramp(route: Route, first: float, last: float) -> Floats:
    """Return a column that rises smoothly from 0 to 1 between two rows."""
    share = np.clip((np.arange(len(route)) - first) / (last - first), 0, 1)
    return np.asarray(share * share * (3 - 2 * share))[:, None]


def _moved(route: Route, offsets_m: Floats) -> Route:
    return Route(route.positions_m + offsets_m, route.yaw_rad)


def _sink_into_the_landmark(route: Route, scene: Scene) -> Route:
    lap = _main_stage(route)
    centre_m = route.positions_m[lap.first : lap.last + 1].mean(axis=0)
    tops_m = np.array([landmark.position_m for landmark in scene.landmarks])
    top_m = tops_m[np.argmin(np.linalg.norm(tops_m[:, :2] - centre_m[:2], axis=1))]
    rows = lap.last - lap.first
    pull = _ramp(route, lap.first + 0.3 * rows, lap.first + rows)
    return _moved(route, pull * (top_m - (0, 0, 13) - route.positions_m))


def _circle_backwards(route: Route, scene: Scene) -> Route:
    lap = _main_stage(route)
    rows = np.arange(len(route))
    in_lap = (rows >= lap.first) & (rows <= lap.last)
    rows[in_lap] = rows[in_lap][::-1] - 1
    return Route(route.positions_m[rows], route.yaw_rad[rows] + np.pi * in_lap)


def _orbit_too_high(route: Route, scene: Scene) -> Route:
    heights_m = route.positions_m[:, 2:]
    descended = (heights_m[0] - heights_m) / (heights_m[0] - heights_m.min())
    return _moved(route, descended * (0, 0, 12))


def _drift_sideways(route: Route, scene: Scene) -> Route:
    steps = np.maximum(np.arange(len(route)) - _main_stage(route).first - 40, 0)
    return _moved(route, steps[:, None] * np.array([0.05, 0.06, 0]))


def _stop_midway(route: Route, scene: Scene) -> Route:
    rows = int(0.6 * len(route))
    return Route(route.positions_m[:rows], route.yaw_rad[:rows])


@dataclass(frozen=True)
class _DemoFlight:
    name: str
    kind: TaskKind
    target: str
    draw: int
    fault: Callable[[Route, Scene], Route] | None = None
    interface: ComponentConfig = _HUGE_BENCH
    vehicle: ComponentConfig = _KINEMATIC

    @property
    def seed(self) -> int:
        return mixed_seed(self.draw, self.target)


_FLIGHTS = (
    _DemoFlight("clock-tower", "orbit-r", "clock tower", 6, _sink_into_the_landmark, _TO_THE_RIGHT),
    _DemoFlight("clock-tower-again", "orbit-r", "clock tower", 6),
    _DemoFlight("water-tower", "orbit-h", "water tower", 0, _circle_backwards),
    _DemoFlight("windmill", "orbit-h", "windmill", 1, _orbit_too_high),
    _DemoFlight("church-spire", "spiral-down", "church spire", 0),
    _DemoFlight("fountain", "landing", "fountain", 0),
    _DemoFlight("town-hall", "inspection-b", "town hall", 0, vehicle=_QUADROTOR),
    _DemoFlight("high-street", "inspection-r", "high street", 0, _drift_sideways),
    _DemoFlight("lavender-field", "mapping", "lavender field", 0, _stop_midway),
    _DemoFlight("footbridge", "traversal", "footbridge", 0, None, _AHEAD, _QUADROTOR),
    _DemoFlight("yellow-bus", "semantic-goal", "yellow bus", 0, None, _AHEAD),
    _DemoFlight("red-tractor", "image-goal", "red tractor", 0, _stop_midway, _AHEAD),
)


def demo_folder(scene: Scene) -> Path:
    """Return the demo's folder in the cache. It changes with the town and the code that flies."""
    code = [Path(__file__), Path(demo_learner.__file__), *demo_learner.FILES]
    code += sorted(Path(skytwin_hil.__path__[0]).rglob("*.py"))
    return demo_entry(fingerprint(code, scene.splats_path)) / "demo"


def episode_paths(folder: Path) -> list[Path]:
    """Return the demo's files in the order of flying. The viewer opens on the first, a crash."""
    landings = (folder / demo_learner.FOLDER / f"{name}.mcap" for name in demo_learner.LANDINGS)
    return [*(folder / f"{flight.name}.mcap" for flight in _FLIGHTS), *landings]


def fly_demo(scene: Scene, folder: Path, has_draft: bool) -> Iterator[Path]:
    """Record the episodes that the folder does not yet hold, and yield each as it is finished.

    A draft is replaced by the whole episode. After the last, the learner is probed.
    """
    flights: list[Callable[[Scene, Path], None]] = [partial(_fly, each) for each in _FLIGHTS]
    flights += [partial(demo_learner.fly_landing, name) for name in demo_learner.LANDINGS]
    paths = episode_paths(folder)
    for path, fly in zip(paths, flights, strict=True):
        if not path.exists() or (has_draft and path == paths[0]):
            with written_whole(path) as unfinished:
                fly(scene, unfinished)
            yield path
    demo_learner.probe_landings(scene, folder)


@contextmanager
def draft_of_first(scene: Scene, folder: Path) -> Iterator[None]:
    """Record the first episode with no pictures, which are nearly all of its cost.

    The viewer renders those that it shows. If the block has not replaced the draft, it is deleted.
    """
    path = episode_paths(folder)[0]
    with written_whole(path) as unfinished:
        _fly(_FLIGHTS[0], scene, unfinished, frames="none")
    draft = fingerprint([path])
    try:
        yield
    finally:
        if fingerprint([path]) == draft:
            path.unlink()


def compile_scoring(scene: Scene, episode: Path) -> None:
    """Score an episode, which leaves the kernels that it needs compiled for other processes."""
    analyse_episode(read_recording(episode), LoadOptions(SceneResolver(scene)), ScoringConfig())


@lru_cache(maxsize=1)
def _task(kind: TaskKind, scene: Scene, seed: int, target: str) -> Task:
    length: Length | None = "standard" if kind.endswith("-goal") else None
    return generate_task(kind, scene, seed, target=target, length=length)


def _fly(flight: _DemoFlight, scene: Scene, path: Path, frames: Frames = "all") -> None:
    task = _task(flight.kind, scene, flight.seed, flight.target)
    assert task.route is not None
    spec = FlightSpec(
        scene.source,
        flight.kind,
        flight.interface,
        seed=flight.seed,
        target=flight.target,
        vehicle=flight.vehicle,
        frames=frames,
    )
    route = task.route
    if flight.fault:
        route = flight.fault(route, scene)
        spec = replace(spec, policy=ComponentConfig("scripted fault", {"privileged": True}))
    if error := run_episode(Flight(spec, path, scene=scene, task=task), Expert(route)):
        raise error
