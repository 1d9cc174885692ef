"""The episodes that a probe takes its questions from, each made ready for one policy."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, zip_longest

import numpy as np

from skytwin_core.geometry.camera import Mount
from skytwin_core.geometry.polyline import runs_of
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.flight.cameras.twin import TwinCameras
from skytwin_hil.flight.history import CachedCameras, History
from skytwin_hil.flight.resolve import FlightRequest
from skytwin_hil.interfaces import make_interface
from skytwin_hil.tasks.instructions import noun_for
from skytwin_replay.analysis.places import Places
from skytwin_replay.analysis.result import Result
from skytwin_replay.episode.config import ComponentConfig, FlightOptions, FlightSpec
from skytwin_replay.episode.episode import NOMINAL_STEP_S, Episode
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.episode.task import Route, Stage, Task
from skytwin_replay.episode.task_kinds import definition_of
from skytwin_replay.runs.run import Run
from skytwin_scene.annotations import Landmark
from skytwin_scene.scene import Scene

MOST_EPISODES = 24


@dataclass(frozen=True, eq=False)
class Case:
    """One episode, with its task, its scene and the interface that the policy will see it by."""

    result: Result
    episode: Episode
    spec: FlightSpec
    scene: Scene
    task: Task
    rules: ScoringConfig
    reference: History
    """What the expert saw. For a task with no route, it is the start alone."""
    step_s: float

    @cached_property
    def flown(self) -> History:
        """What the episode's own policy saw."""
        return History.of(self.episode, self.reference.cameras, self.reference.first)

    @property
    def last_step(self) -> int:
        """The last step at which the expert is asked. A search ends with a stop."""
        moves = len(self.reference.states) - (0 if self.task.is_search else 1)
        return max(min(moves, self.task.step_budget or moves) - 1, 0)

    @cached_property
    def approach(self) -> range:
        """The steps at which the target's name matters most.

        Those are the route's first leg, and in a search its end, where the goal is in view.
        """
        if self.task.is_search:
            return range(max(self.last_step - 3, 0), self.last_step + 1)
        positions_m = np.array([state.actual.position_m for state in self.reference.states])
        level_m = np.linalg.norm(np.diff(positions_m[:, :2], axis=0), axis=1)
        legs = runs_of(level_m > 0.05 * level_m.max(initial=0.0))
        first, end = map(int, legs[0]) if len(legs) else (0, 1)
        stage = self.stage_after(first)
        return range(first, min(end, stage.last if stage else end))

    @cached_property
    def stages(self) -> tuple[Stage, ...]:
        """The route's stages, or else its manoeuvres. A search has none."""
        route = self.task.route
        if route is None or len(route) < 2 or self.task.is_search:
            return ()
        return route.stages or _manoeuvres(route, self.task.kind)

    @cached_property
    def places(self) -> dict[str, Landmark]:
        """The scene's places, by what an instruction calls them."""
        places = Places.of(self.scene)
        outlines = [outline for outline in places.outlines if outline.points_m]
        middles = dict(zip(map(noun_for, outlines), places.outlined, strict=True))
        return middles | {place.name: place for place in places.points}

    @cached_property
    def target(self) -> str | None:
        """The name of the place that the task is about."""
        if self.task.goal and self.task.goal.name:
            return self.task.goal.name
        said = [name for name in self.places if name_pattern(name).search(self.task.instruction)]
        if self.result.target in said and not any(self.result.target + " " in n for n in said):
            return self.result.target
        return max(said, key=len, default=self.result.target)

    @property
    def metres_per_rad(self) -> float:
        """The distance that the rules tolerate as much as a turn of one radian."""
        return self.rules.tolerance_m / math.radians(self.rules.tolerance_deg)

    def stage_after(self, step: int) -> Stage | None:
        """Return the stage of the expert's move from a step."""
        return next((stage for stage in self.stages if step < stage.last), None)


def name_pattern(name: str) -> re.Pattern[str]:
    """Return a pattern that finds a place's name, as whole words."""
    return re.compile(rf"(?<!\w){re.escape(name)}(?!\w)", re.IGNORECASE)


def cases_of(
    run: Run, options: FlightOptions, interface_for: Callable[[Episode], ComponentConfig]
) -> tuple[list[Case], list[str]]:
    """Return the most telling episodes of a run, and why any were left out.

    They are all seen through one kind of interface, as the policy is loaded once.
    """
    cases: list[Case] = []
    problems: list[str] = []
    cameras: dict[tuple[Scene, tuple[Mount, ...]], CachedCameras] = {}
    for index in _most_telling(run.results)[: 4 * MOST_EPISODES]:
        try:
            case = _case(run, index, options, interface_for, cameras)
        except SkyTwinError as error:
            problems.append(str(error))
            continue
        if cases and case.spec.interface.kind != cases[0].spec.interface.kind:
            problems.append(f"{case.result.path}: it was flown through another interface.")
        else:
            cases.append(case)
        if len(cases) == MOST_EPISODES:
            break
    if not cases:
        raise SkyTwinError(problems[0])
    return cases, problems


def _case(
    run: Run,
    index: int,
    options: FlightOptions,
    interface_for: Callable[[Episode], ComponentConfig],
    cameras: dict[tuple[Scene, tuple[Mount, ...]], CachedCameras],
) -> Case:
    result, episode = run.results[index], run.sources[index].read()
    options = replace(options, lod_px=episode.metadata.flown.lod_px)
    request = FlightRequest(result.path, run.options.scenes, options, interface_for(episode))
    resolved = request.resolve_episode(
        result.path, replace(run.sources[index], read=lambda: episode)
    )
    scene, setup = resolved.scene, resolved.setup
    interface = make_interface(resolved.spec.interface, setup.task, scene)
    # With the settings that it chose for itself, it is quicker to make again.
    config = ComponentConfig(resolved.spec.interface.kind, interface.settings)
    if (view := (scene, interface.mounts)) not in cameras:
        cameras[view] = CachedCameras(TwinCameras(scene, options.lod_px), interface.mounts)
    route, given = setup.task.route, setup.first_capture(interface.mounts)
    poses = [route.pose(row) for row in range(len(route))] if route else [setup.start]
    step_s = float(interface.settings.get("step_s", NOMINAL_STEP_S))
    reference = History.along(poses, step_s, cameras[view], given.image if given else None)
    spec, rules = replace(resolved.spec, interface=config), run.rules_of(index)
    return Case(result, episode, spec, scene, setup.task, rules, reference, step_s)


def _most_telling(results: Sequence[Result]) -> list[int]:
    """Return the episodes in turns over the kinds of task and splits, so that none is missed.

    Within each, a new target comes before a repeated one, and a failure before a success.
    """
    groups: dict[object, list[tuple[int, bool, int]]] = defaultdict(list)
    repeats: dict[object, int] = defaultdict(int)
    for index in sorted(range(len(results)), key=lambda at: results[at].success is not False):
        result = results[index]
        subject = result.task, result.scene, result.target or result.instruction
        groups[result.task, result.split].append((repeats[subject], bool(result.success), index))
        repeats[subject] += 1
    turns = zip_longest(*map(sorted, groups.values()))
    return [entry[-1] for turn in turns for entry in turn if entry]


def _manoeuvres(route: Route, kind: str | None) -> tuple[Stage, ...]:
    """Split a route into turns on the spot, climbs, descents and legs.

    If they are as many as the stages of its kind of task, they take those names.
    """
    moves_m = np.diff(route.positions_m, axis=0)
    level_m, up_m = np.hypot(moves_m[:, 0], moves_m[:, 1]), moves_m[:, 2]
    still_m = 0.05 * np.linalg.norm(moves_m, axis=1).max()
    names = np.select(
        [level_m > still_m, up_m > still_m, up_m < -still_m], ["leg", "climb", "descend"], "turn"
    )
    stages: list[Stage] = []
    for number, (name, moves) in enumerate(groupby(names.tolist())):
        first = stages[-1].last + 1 if stages else 0
        last = max(first, 1) + len(list(moves)) - 1
        stages.append(Stage(number, f"{name} {number + 1}", first, last))
    definition = definition_of(kind)
    if definition and len(definition.stages) == len(stages):
        return tuple(Stage.of(definition.name, s.id, s.first, s.last) for s in stages)
    longest = max(stages, key=lambda stage: stage.last - stage.first)
    return tuple(replace(stage, main=stage is longest) for stage in stages)
