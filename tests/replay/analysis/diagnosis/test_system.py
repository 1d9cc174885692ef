"""Collisions, the system's faults, and the caveats on official scores."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import trimesh
from scipy.signal import lfilter

from skytwin_replay.analysis.analyse import analyse
from skytwin_replay.analysis.diagnosis.official_mismatch import official_caveats
from skytwin_replay.analysis.places import Places
from skytwin_replay.analysis.verdict import Diagnosis
from skytwin_replay.episode.episode import Episode, Event, SearchOutcome
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.episode.task import Goal, Route, Stage, Task
from skytwin_replay.episode.trajectory import Trajectory
from skytwin_scene.annotations import Landmark
from skytwin_scene.mesh.collision import Mesh
from tests.support.flights.cases import diagnosis_of, episode_of, held
from tests.support.flights.faults import at_steps, rows_of
from tests.support.flights.routes import random_route

ORBIT = random_route("orbit-h", 3)
ROWS = rows_of(ORBIT)
MIDWAY = ORBIT.stages[3].first + 40
LINE = Route(
    np.arange(101.0)[:, None] * [1, 0, 0], np.zeros(101), (Stage(1, "path", 0, 100, main=True),)
)


def wall(y_m):
    box = trimesh.creation.box(bounds=[[-50, y_m, -50], [150, y_m + 20, 50]])
    return Mesh(np.array(box.vertices), np.array(box.faces))


def track(rows, step_s=0.2):
    return Trajectory.level(np.arange(len(rows)) * step_s, rows[:, :3], rows[:, 3])


def veering(rows, step, by):
    return rows + np.maximum(np.arange(len(rows)) - step, 0)[:, None] * by


def lagging(rows, lag_s):
    """A first-order response at 50 Hz."""
    dense, keep = (
        at_steps(held(rows, len(rows) + 25), np.arange(0, len(rows) + 24, 0.1)),
        np.exp(-0.02 / lag_s),
    )
    return track(lfilter([1 - keep], [1, -keep], dense - dense[0], axis=0) + dense[0], 0.02)


def kinds(diagnosis):
    return [finding.kind for finding in diagnosis.findings if finding.kind != "official_misleads"]


def test_a_collision_gives_place_speed_and_when_it_began():
    rows = veering(rows_of(LINE), 40, [0, 0.75, 0, 0])
    diagnosis = diagnosis_of(episode_of(LINE, rows), wall(10))
    # The body, of 0.5 m radius, touches after 9.5 / 0.75 steps.
    assert (diagnosis.cause, diagnosis.step, diagnosis.contact_step) == ("collision", 41, 53)
    for evidence in ("(52.7, 10.0, 0.0)", "6.2 m/s", "falling since step 41"):
        assert evidence in diagnosis.summary
    assert len(kinds(diagnosis)) == 1


def test_the_deviation_before_a_collision_is_a_finding():
    diagnosis = diagnosis_of(episode_of(LINE, veering(rows_of(LINE), 10, [0, 0.1, 0, 0])), wall(8))
    assert (diagnosis.cause, kinds(diagnosis)) == ("collision", ["drift"])


def test_a_vehicle_that_is_blown_into_a_wall_takes_the_blame():
    rows = veering(rows_of(LINE), 40, [0, 0.2, 0, 0])
    diagnosis = diagnosis_of(episode_of(LINE, rows, commanded=track(rows_of(LINE))), wall(4))
    assert (diagnosis.cause, diagnosis.layer) == ("collision", "vehicle")


def test_a_contact_that_only_the_flight_reported_is_a_collision():
    episode = episode_of(ORBIT, ROWS[:101], ending="contact", events=(Event(20.0, "contact"),))
    diagnosis = diagnosis_of(episode)
    assert (diagnosis.cause, diagnosis.contact_step, kinds(diagnosis)) == ("collision", 100, [])


def test_a_search_with_no_track_can_still_have_collided():
    outcome = SearchOutcome(False, False, True, 30.0, 12.0, 4)
    episode = Episode(Path("search"), Task("image-goal"), reported=outcome)
    assert diagnosis_of(episode).cause == "collision"


def test_a_near_miss_is_listed_on_a_flight_that_passed():
    rows = rows_of(LINE)
    rows[:, 1] = 2 * np.exp(-(((np.arange(101) - 60) / 5) ** 2))
    analysis = analyse(episode_of(LINE, rows), wall(3), ScoringConfig())
    (miss,) = analysis.diagnosis.findings
    assert (analysis.success, analysis.diagnosis.cause) == (True, "none")
    assert (miss.kind, miss.step) == ("near_miss", 60)
    assert "1.0 m" in miss.text


def test_no_collision_is_claimed_only_when_it_was_checked():
    episode = episode_of(LINE, rows_of(LINE))
    assert "no collision" in diagnosis_of(episode, wall(10)).summary
    assert "collisions were not checked" in diagnosis_of(episode).summary


@pytest.mark.parametrize(
    ("ending", "provoked_by", "layer"),
    [
        ("policy_error", None, "policy"),
        ("policy_stall", None, "policy"),
        ("link_lost", None, "link"),
        ("takeover", "link", None),
        ("safety_stop", "estimator", "estimator"),
    ],
)
def test_an_ending_that_the_policy_did_not_choose_is_the_cause(ending, provoked_by, layer):
    event = Event(MIDWAY * 0.2, ending, "The reason.", provoked_by)
    diagnosis = diagnosis_of(episode_of(ORBIT, ROWS[: MIDWAY + 1], ending=ending, events=(event,)))
    assert (diagnosis.cause, diagnosis.layer) == (ending, layer)
    assert (diagnosis.step, diagnosis.stage, kinds(diagnosis)) == (MIDWAY, 3, [])
    assert diagnosis.summary.endswith(": The reason.")


def test_a_takeover_after_the_route_is_done_is_only_a_finding():
    diagnosis = diagnosis_of(episode_of(ORBIT, ROWS, ending="takeover"))
    assert (diagnosis.cause, diagnosis.layer, kinds(diagnosis)) == ("none", None, ["takeover"])


def test_ordinary_lag_is_not_a_fault():
    diagnosis = diagnosis_of(episode_of(ORBIT, ROWS, true=lagging(ROWS, 0.5)))
    assert (diagnosis.cause, kinds(diagnosis)) == ("none", [])


def test_a_lagging_vehicle_does_not_excuse_its_policy():
    rows = veering(ROWS, MIDWAY, [0.1, 0, 0, 0])
    diagnosis = diagnosis_of(episode_of(ORBIT, rows, true=lagging(rows, 0.5)))
    assert (diagnosis.cause, diagnosis.layer) == ("drift", "policy")


@pytest.mark.parametrize(
    "flown",
    [
        veering(ROWS, MIDWAY, [0, 0, -0.2, 0]),
        veering(ROWS, MIDWAY, [0, 0, 0, 0.03]),
        held(ROWS[:MIDWAY], len(ROWS)),
    ],
    ids=["sinking", "spinning", "stuck"],
)
def test_the_three_tracks_assign_the_blame(flown):
    astray, right = track(flown), track(ROWS)
    vehicle = diagnosis_of(episode_of(ORBIT, ROWS, estimated=astray, true=astray))
    estimator = diagnosis_of(episode_of(ORBIT, ROWS, estimated=right, true=astray))
    assert (vehicle.cause, vehicle.layer) == ("tracking_error", "vehicle")
    assert (estimator.cause, estimator.layer) == ("estimator_error", "estimator")
    assert MIDWAY - 1 <= estimator.step <= vehicle.step <= MIDWAY + 30


def test_a_gust_that_was_survived_does_not_explain_a_later_stop():
    asked = held(ROWS[:MIDWAY], len(ROWS))
    flown = asked.copy()
    flown[MIDWAY - 30 : MIDWAY - 23, 2] += 4
    diagnosis = diagnosis_of(episode_of(ORBIT, asked, true=track(flown)))
    assert (diagnosis.cause, kinds(diagnosis)) == ("early_stop", ["tracking_error"])


def test_a_flight_with_no_task_has_only_the_system_to_judge():
    log = Episode(Path("log"), Task(), estimated=track(ROWS), commanded=track(ROWS))
    assert diagnosis_of(log).cause == "none"
    astray = replace(log, estimated=track(veering(ROWS, MIDWAY, [0, 0, -0.2, 0])))
    diagnosis = diagnosis_of(astray)
    assert (diagnosis.cause, diagnosis.step) == ("tracking_error", None)
    assert f"{diagnosis.t_s:.1f} s" in diagnosis.summary


def test_a_search_is_judged_by_its_goal_unless_the_system_ended_it():
    task = Task("semantic-goal", goal=Goal((0.0, 50.0, 0.0)))
    episode = replace(episode_of(LINE, rows_of(LINE), ending="stop"), task=task)
    assert diagnosis_of(episode).cause == "stopped_too_far"
    assert diagnosis_of(replace(episode, ending="link_lost")).cause == "link_lost"


def test_official_scores_are_flagged_where_they_mislead():
    def caveats(route, rows):
        return " ".join(finding.text for finding in diagnosis_of(episode_of(route, rows)).findings)

    assert "SR is 1" in caveats(ORBIT, held(ROWS[:1], len(ROWS)))
    assert "NSP is 0.00" in caveats(ORBIT, ROWS)
    assert caveats(LINE, rows_of(LINE)) == ""


def test_a_search_evaluator_is_flagged_only_when_it_disagrees():
    diagnosis = Diagnosis("stopped_too_far", "")
    assert len(official_caveats(False, diagnosis, {}, {"success": True})) == 1
    assert official_caveats(False, diagnosis, {}, {"success": False}) == ()
    assert official_caveats(False, diagnosis, {}, None) == ()


def test_a_collision_is_placed_by_a_landmark_only_if_one_is_near():
    episode = episode_of(LINE, veering(rows_of(LINE), 40, [0, 0.75, 0, 0]))
    near, far = Landmark("old mill", (55, 14, 20)), Landmark("pond", (55, 40, 0))
    for places, words in (((far, near), "a wall by the old mill"), ((far,), "a wall at (52.7")):
        assert (
            words in analyse(episode, wall(10), ScoringConfig(), Places(places)).diagnosis.summary
        )


def test_a_simulators_own_check_for_collisions_counts():
    episode = episode_of(LINE, rows_of(LINE), events=(Event(20, "no_contact"),))
    assert analyse(episode, None, ScoringConfig()).success is True
