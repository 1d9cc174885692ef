"""Crashes and verdicts, on flights that the tests draw themselves."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from skytwin_core.geometry.transforms import Pose
from skytwin_hil.sim.crashes import CrashDetector
from skytwin_hil.vehicles.types import VehicleState
from skytwin_replay.episode import sim
from skytwin_replay.episode.episode import AT_REST, Episode, Event
from skytwin_replay.episode.scene_resolver import SceneResolver
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.episode.task import Task
from skytwin_replay.episode.trajectory import Trajectory
from skytwin_replay.readers.base import LoadOptions
from skytwin_replay.runs.run import analyse_episode
from skytwin_scene.load import open_scene

HOP = (0, 0, 0, 0.3), (1, 0, 0, 0.3), (4, 0, 0, 4), (8, 6, 0, 4), (14, 6, 0, 0.3), (16, 6, 0, 0.3)
"""Times and positions."""
ARMED, LANDED = Event(0.5, "armed"), Event(16, AT_REST, sim.ON_THE_GROUND)
LEVEL, ON_ITS_SIDE = np.array([1.0, 0, 0, 0]), np.array([0.5**0.5, 0.5**0.5, 0, 0])


def sampled(corners):
    table = np.array(corners, dtype=float)
    t_s = np.arange(0, table[-1, 0] + 0.01, 0.05)
    return t_s, np.column_stack([np.interp(t_s, table[:, 0], table[:, n]) for n in (1, 2, 3)])


def first_crash(mesh, corners, wxyz=LEVEL):
    detector, (t_s, path_m) = CrashDetector(mesh, 0.5), sampled(corners)
    speeds_m_s = np.linalg.norm(np.diff(path_m, axis=0, prepend=path_m[:1]), axis=1) / 0.05
    for now_s, at_m, speed_m_s in zip(t_s, path_m, speeds_m_s, strict=True):
        sample = detector.checked(VehicleState(now_s, Pose(at_m, wxyz)), speed_m_s, at_m[2] < 0.31)
        if sample.ends:
            return sample.actual.position_m
    return None


@pytest.mark.parametrize(
    ("corners", "crash_m"),
    [
        (HOP, None),
        ((*HOP, (19, 6, 0, 4), (25, 6, 0, 0.3)), None),
        ((*HOP[:3], (8, -9, 11, 7), (12, -9, 11, 4.3), (13, -9, 11, 4.3)), None),
        ((*HOP[:3], (4.7, 0, 0, 0.3)), (0, 0, 0.5)),
        ((*HOP[:3], (34, 30, 0, 4)), (19.5, 0, 4)),
        (((0, 17, 0, 0.3), (3, 19.7, 0, 0.3)), (19.5, 0, 0.3)),
    ],
    ids=["hop", "two hops", "onto a roof", "fall", "slowly into a wall", "sliding into a wall"],
)
def test_a_landing_is_no_crash(yard, corners, crash_m):
    found_m = first_crash(open_scene(yard).mesh, corners)
    assert found_m is None if crash_m is None else found_m == pytest.approx(crash_m, abs=0.06)


def test_without_a_mesh_a_fall_or_a_tip_over_is_still_a_crash():
    assert first_crash(None, HOP) is None
    assert first_crash(None, HOP, ON_ITS_SIDE) is not None
    assert first_crash(None, (*HOP[:3], (4.7, 0, 0, 0.3))) is not None


def analysed(yard, *events, flown_by="program", corners=HOP, ending="stop"):
    t_s, path_m = sampled(corners)
    settings = {"log": {"source": "test", "in_scene_frame": True}, "sim": {"flown_by": flown_by}}
    valid = np.ones(len(t_s), dtype=bool)
    track = Trajectory(t_s, path_m, np.tile(LEVEL, (len(t_s), 1)), valid, ~valid)
    episode = Episode(
        Path("a.mcap"), Task(), true=track, events=events, ending=ending, settings=settings
    )
    episode = replace(episode, finished=ending is not None)
    return analyse_episode(episode, LoadOptions(SceneResolver(yard)), ScoringConfig()).analysis


def verdict(yard, *events, **options):
    analysis = analysed(yard, *events, **options)
    return analysis.success, analysis.diagnosis.cause, analysis.diagnosis.layer


def exited(status):
    return Event(15, sim.EXIT_STATUS, str(status))


def test_only_a_program_that_ends_well_after_a_clean_flight_passes(yard):
    assert verdict(yard, ARMED, exited(0), LANDED) == (True, "none", None)
    assert verdict(yard, ARMED, exited(-9), LANDED) == (False, "program_error", "program")
    assert verdict(yard, exited(0), LANDED, corners=HOP[:2]) == (False, "never_armed", "program")
    assert verdict(yard, ARMED, LANDED, flown_by="outside") == (None, "none", None)


def test_a_flight_that_never_comes_to_rest_is_not_known_to_pass(yard):
    assert verdict(yard, ARMED, exited(0), corners=HOP[:4])[0] is None


def test_a_program_is_not_blamed_for_what_another_layer_or_an_injected_fault_may_have_done(yard):
    lost = Event(6, "failsafe", "It had lost its position.", "estimator")
    assert verdict(yard, ARMED, lost, exited(1), LANDED) == (False, "safety_stop", "estimator")
    injected = Event(6, "fault_injected", "The link is cut.", "link")
    assert verdict(yard, ARMED, injected, exited(1), LANDED) == (False, "program_error", None)


def test_a_flight_that_goes_on_is_not_said_never_to_have_taken_off(yard):
    assert "so far" in analysed(yard, ARMED, corners=HOP[:2], ending=None).why_unchecked


def test_a_place_has_no_negative_zero(yard):
    corners = (*HOP[:3], (8, 19.6, -0.01, 4))
    assert "a wall at (20.0, 0.0, 4.0)" in analysed(yard, ARMED, corners=corners).diagnosis.summary
