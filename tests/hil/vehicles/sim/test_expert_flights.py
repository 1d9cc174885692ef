from dataclasses import replace

import numpy as np
import pytest

from skytwin_hil.tasks import generate_task
from skytwin_replay.episode.task import Route
from skytwin_replay.episode.task_kinds import BUILT_IN_TASKS
from skytwin_scene.load import open_scene
from tests.hil.vehicles.sim.expert_flight import GUSTY, SET_UPS, fly_expert

KINDS = tuple(BUILT_IN_TASKS)
TIGHT = ("traversal", "semantic-goal")
"""These pass close to obstacles, so they get the most seeds."""


@pytest.fixture(scope="module")
def town():
    return open_scene("demo")


def check_success(town, task, seed, path, airframe, pacing):
    wind = GUSTY if seed % 2 else {}
    episode, analysis = fly_expert(
        town, task, seed, path, airframe=airframe, pacing=pacing, wind=wind
    )
    assert analysis.success, (airframe, pacing, seed, analysis.diagnosis)
    assert [event.kind for event in episode.events] == ["stop", "at_rest"]
    assert analysis.metrics.get("avg_tcr", 1) >= 0.98


@pytest.mark.parametrize(
    ("kind", "set_up"),
    list(zip(["landing", "orbit-r", "semantic-goal", "traversal"], SET_UPS, strict=True)),
)
def test_the_expert_succeeds_in_gusts(town, tmp_path, kind, set_up):
    check_success(town, generate_task(kind, town, 1), 1, tmp_path / "flight.mcap", *set_up)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "seed"), [(kind, 100 + n) for kind in KINDS for n in range(20 if kind in TIGHT else 2)]
)
def test_the_expert_succeeds_on_every_task_airframe_and_pacing(town, tmp_path, kind, seed):
    task = generate_task(kind, town, seed)
    for number, set_up in enumerate(SET_UPS):
        check_success(town, task, seed, tmp_path / f"{number}.mcap", *set_up)


def test_a_route_into_the_ground_ends_as_a_collision_at_the_bodys_radius(town, tmp_path):
    task = generate_task("landing", town, 0)
    xy_m = task.route.positions_m[-1, :2]
    (top_m,) = town.mesh.top_z_m(xy_m[None])
    route = Route(np.array([(*xy_m, top_m + z) for z in range(10, -5, -1)]), np.zeros(15))
    episode, analysis = fly_expert(town, replace(task, route=route), 0, tmp_path / "flight.mcap")
    assert (episode.ending, analysis.diagnosis.cause) == ("contact", "collision")
    assert analysis.metrics["min_clearance_m"] == pytest.approx(0.5, abs=0.01)
