"""Against a real PX4 SITL. These run when SKYTWIN_PX4 names one."""

import os

import numpy as np
import pytest
from pyulog import ULog

import skytwin
from skytwin_replay.episode.task_kinds import BUILT_IN_TASKS
from skytwin_scene.scene_file import SceneFile
from tests.hil.vehicles.aircraft import SITE, by_the_wall_task, corner_task, texts
from tests.hil.vehicles.px4.real import (
    blocking_policy_on_sih,
    cut_off_near_the_fence,
    expert_in_town,
    in_the_yard,
)
from tests.support.isolation import isolated
from tests.support.scenes.yard import route_task

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not os.environ.get("SKYTWIN_PX4"), reason="SKYTWIN_PX4 names no PX4"),
]
LONG = route_task([(x, 20, 15) for x in range(-60, 60)])


@pytest.mark.parametrize("pacing", ["settle", "stream"])
@pytest.mark.parametrize("kind", tuple(BUILT_IN_TASKS))
def test_the_expert_completes_every_task(kind, pacing, tmp_path):
    result = isolated(expert_in_town, kind, pacing, tmp_path)
    assert result.success, result.diagnosis
    assert result.metrics["collision"] is False
    if not kind.endswith("goal"):
        assert result.metrics["ntp"] == 1
        assert result.metrics["avg_tcr"] >= 0.98


@pytest.mark.parametrize("pacing", ["settle", "stream"])
def test_a_policy_that_flies_into_a_wall_is_diagnosed_so(pacing, tmp_path):
    _, result = isolated(in_the_yard, by_the_wall_task(), {"pacing": pacing}, tmp_path)
    assert (result.diagnosis.cause, result.diagnosis.layer) == ("collision", "policy")


def test_px4_agrees_with_the_twin_takes_parameters_lands_and_keeps_its_log(tmp_path):
    settings = {"pacing": "stream", "land": True, "parameters": {"MPC_XY_VEL_MAX": 4.0}}
    episode, result = isolated(in_the_yard, LONG, settings, tmp_path)
    assert result.success
    estimated, true = episode.estimated, episode.true
    assert np.abs(estimated.positions_m - true.positions_at(estimated.t_s)).max() < 0.3
    assert np.degrees(np.median(estimated.yaw_rad) - np.median(true.yaw_rad)) == pytest.approx(
        0, abs=1
    )
    assert true.positions_m[-1, 2] < 0.4
    assert ULog(str(tmp_path / "flight.ulg"), []).initial_parameters["MPC_XY_VEL_MAX"] == 4


@pytest.mark.parametrize(
    ("fault", "cause", "layer"),
    [
        ({"gps": {"drift_m_s": [0, 0.4, 0]}}, "estimator_error", "estimator"),
        ({"gps": {"lost": {"from_s": 2}}}, "safety_stop", "estimator"),
        ({"link": {"cut": {"from_s": 5}}}, "link_lost", "link"),
        ({"link": {"delay_s": 0.2, "loss": 0.2}}, "none", None),
        ({"link": {"delay_s": 0.7}}, "none", None),
        ({"wind": {"speed_m_s": 8, "gust_m_s": 2}}, "none", None),
    ],
)
def test_an_injected_fault_is_blamed_on_its_layer(fault, cause, layer, tmp_path):
    _, result = isolated(in_the_yard, LONG, {"pacing": "stream"} | fault, tmp_path)
    assert (result.diagnosis.cause, result.diagnosis.layer) == (cause, layer)


@pytest.mark.parametrize(
    ("task", "fault", "cause"),
    [(by_the_wall_task(), {}, "collision"), (LONG, {"link": {"cut": {"from_s": 2}}}, "link_lost")],
)
def test_px4s_own_log_shows_how_the_flight_ended(task, fault, cause, tmp_path):
    isolated(in_the_yard, task, {"pacing": "stream"} | fault, tmp_path)
    SceneFile(name="site", mesh="mesh.ply", georeference=SITE).write(tmp_path / "yard/scene.toml")
    (result,) = skytwin.score(tmp_path / "flight.ulg", scene=tmp_path / "yard")
    assert result.diagnosis.cause == cause


def test_the_log_of_an_ordinary_flight_is_whole_although_it_ends_in_the_air(tmp_path):
    isolated(in_the_yard, corner_task(), {}, tmp_path)
    (result,) = skytwin.score(tmp_path / "flight.ulg")
    assert (result.diagnosis.cause, result.diagnosis.findings, result.ending) == ("none", (), None)
    assert not [note for note in result.notes if note.startswith("Incomplete")]


@pytest.mark.parametrize(
    ("velocity_m_s", "after_s", "axis", "fence_m"),
    [((3, 0, 0), 6, 0, 20), ((3, 0, 0), 7, 0, 20), ((3, 0, 0), 9, 0, 20), ((0, 0, 2), 4, 2, 12)],
)
def test_cut_off_near_the_fence_it_stops_inside(velocity_m_s, after_s, axis, fence_m, tmp_path):
    ending, track_m = isolated(cut_off_near_the_fence, velocity_m_s, after_s, tmp_path)
    print(f"Cut off after {after_s} s, it reached {track_m[:, axis].max():.1f} m.")
    assert ending == "link_lost"
    assert fence_m - 4 < track_m[:, axis].max() < fence_m


def test_on_sih_a_policy_that_blocks_does_no_harm(tmp_path):
    episode, result = isolated(blocking_policy_on_sih, tmp_path)
    assert result.success, result.diagnosis
    assert len(texts(episode, "policy_late")) == 1
    assert texts(episode, "mode")[:4] == ["Hold", "Offboard", "Hold", "Land"]
    assert episode.flown.positions_m[:, 0].max() < -1
    late_s = next(event.t_s for event in episode.events if event.kind == "policy_late")
    held_m = episode.estimated.positions_at(np.array([late_s - 1, late_s]))
    assert np.linalg.norm(held_m[1] - held_m[0]) < 0.5
