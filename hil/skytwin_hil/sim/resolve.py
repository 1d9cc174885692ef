"""Resolving what a user asks to simulate: its start, its mission and its reference."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from skytwin_core.geometry.local_frame import SOMEWHERE, LocalFrame
from skytwin_core.utils.arrays import Floats
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.validation import validated
from skytwin_hil.flight.episode_setup import EpisodeSetup
from skytwin_hil.flight.options import Choice, read_vehicle, vehicle_config
from skytwin_hil.flight.resolve import FlightRequest, file_stem
from skytwin_hil.sim import site
from skytwin_hil.sim.settings import (
    NO_INTERFACE,
    NO_LATENCY,
    SimSettings,
    check_vehicle,
    sim_settings,
)
from skytwin_hil.vehicles import settings_of
from skytwin_replay.analysis.logs.registration import Placement
from skytwin_replay.episode.config import ComponentConfig, FlightSpec
from skytwin_replay.episode.episode import Episode
from skytwin_replay.episode.mission import Mission
from skytwin_replay.episode.scene_resolver import SceneResolver
from skytwin_replay.episode.task import Task
from skytwin_replay.episode.task_kinds import TASKS
from skytwin_replay.readers.base import LoadOptions
from skytwin_replay.readers.missions.files import read_mission
from skytwin_replay.readers.missions.placing import Datums
from skytwin_replay.readers.missions.task_file import is_task_file
from skytwin_replay.readers.missions.tasks import task_to_score
from skytwin_replay.readers.missions.waypoints import mission_waypoints
from skytwin_replay.runs.addresses import source_at
from skytwin_replay.runs.flight_logs import with_scene_and_reference
from skytwin_scene.scene import Scene


@dataclass(frozen=True, eq=False)
class ResolvedSim:
    """A simulation's complete configuration. The spec's `task` is its reference, or is empty."""

    name: str
    """The name of its episode files."""
    spec: FlightSpec
    scene: Scene
    setup: EpisodeSetup
    settings: SimSettings
    mission: Mission | None
    """The mission to upload, as it lies in the scene."""

    def path_in(self, out: Path) -> Path:
        return out / f"{file_stem(self.name)}.mcap"


def requested_sim(
    scene: str | Path,
    vehicle: Choice,
    program: ComponentConfig,
    reference: str | Path | None,
    seed: int,
    **flags: Any,
) -> ResolvedSim:
    """Return the simulation that a user's arguments mean. `flags` are the vehicle's."""
    check_vehicle(read_vehicle(vehicle)[0].kind)
    given = {"seed": seed, "policy": program, "vehicle": vehicle_config(vehicle, **flags)}
    opened = SceneResolver(scene).find(None, None)
    assert opened is not None, "a scene that is given is found, or raises"
    named = {"scene": opened.source, "task": str(reference or ""), "interface": NO_INTERFACE}
    return resolve_sim(validated(FlightSpec, given | named, "The simulation"), opened)


def resolve_sim(spec: FlightSpec, scene: Scene) -> ResolvedSim:
    """Return all that is needed to simulate a spec whose policy is a program or a mission."""
    check_vehicle(spec.vehicle.kind)
    settings = sim_settings(spec.policy)
    if scene.mesh is None and getattr(settings_of(spec.vehicle), "ground_z_m", None) is None:
        level = spec.vehicle.settings | {"ground_z_m": 0.0}
        spec = replace(spec, vehicle=ComponentConfig(spec.vehicle.kind, level))
    if spec.latency_s not in (None, 0, "measured"):
        raise SkyTwinError(NO_LATENCY)
    if settings.mission and spec.task:
        raise SkyTwinError("A mission is its own reference. Give it no other, and no task.")
    if settings.mission:
        setup, mission = _of_mission(Path(settings.mission), spec, scene, settings)
        return ResolvedSim(Path(settings.mission).stem, spec, scene, setup, settings, mission)
    name = "program" if settings.run else "flight"
    return ResolvedSim(name, spec, scene, _of_reference(spec, scene, settings), settings, None)


def _of_reference(spec: FlightSpec, scene: Scene, settings: SimSettings) -> EpisodeSetup:
    scenes, task, notes = SceneResolver(scene), Task(), tuple[str, ...]()
    reference = None
    if spec.task and spec.task not in TASKS:
        reference = source_at(spec.task, LoadOptions(stages=spec.stages))[1].read()
    if reference and reference.mission:
        return _of_mission(reference.path, spec, scene, settings)[0]
    if reference and not is_task_file(reference.path):
        options = LoadOptions(scenes, reference=reference)
        referred = with_scene_and_reference(Episode(reference.path, task), options)
        task, notes = referred.task, referred.notes
    elif spec.task:
        setup = FlightRequest(spec.task, scenes, spec, spec.interface).resolve().setup
        task, notes = replace(setup.task, step_budget=None), setup.notes
    ground_m = _ground_m(spec, scene, settings, task.route.positions_m[0] if task.route else None)
    return EpisodeSetup(task, site.above(ground_m), notes=notes)


def _of_mission(
    path: Path, spec: FlightSpec, scene: Scene, settings: SimSettings
) -> tuple[EpisodeSetup, Mission]:
    """Return the setup that a mission sets, and the mission with its home where it starts."""
    mission, notes = read_mission(path), []
    planned_m = site.planned_home_m(path, mission, scene)
    if planned_m is None and scene.georeference and settings.start_m is None:
        raise SkyTwinError(
            f"{path}: it was planned for another place than the scene {scene.name}. To fly it "
            "here all the same, give --start X,Y, and its home is moved there."
        )
    ground_m = _ground_m(spec, scene, settings, planned_m)
    on_earth = replace(scene, georeference=SOMEWHERE) if scene.georeference is None else scene
    assert on_earth.georeference is not None
    home = LocalFrame(on_earth.georeference.geodetic(ground_m))
    if planned_m is None:
        mission = site.moved(path, mission, home)
        notes.append(
            f"Nothing ties {path.name} to this scene, so it was moved, with its home at "
            f"({ground_m[0]:.1f}, {ground_m[1]:.1f})."
        )
    mission = replace(mission, home=home.origin)
    waypoints, datums = mission_waypoints(path, mission), Datums(takeoff_z_m=float(ground_m[2]))
    task = task_to_score(waypoints, on_earth, Placement(), datums, None)
    return EpisodeSetup(task, site.above(ground_m), notes=(*notes, *waypoints.notes)), mission


def _ground_m(
    spec: FlightSpec, scene: Scene, settings: SimSettings, usual_m: Floats | None
) -> Floats:
    """Return where the aircraft stands: at --start, or else near `usual_m` or the origin."""
    ground_z_m = getattr(settings_of(spec.vehicle), "ground_z_m", None)
    if settings.start_m:
        return site.ground_at(scene, settings.start_m, ground_z_m, is_exact=True)
    if usual_m is None:
        usual_m = np.zeros(2)
        if scene.mesh and math.isnan(scene.mesh.top_z_m(usual_m[None])[0]):
            usual_m = scene.mesh.bounds_m.mean(axis=0)[:2]
    return site.ground_at(scene, usual_m.tolist(), ground_z_m, is_exact=False)
