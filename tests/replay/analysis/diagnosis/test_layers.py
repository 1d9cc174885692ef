"""Flights through an autopilot: which layer is blamed, and what is only mentioned."""

from dataclasses import replace

import numpy as np
import pytest

from skytwin import Stop, Waypoint
from skytwin_replay.analysis.analyse import analyse
from skytwin_replay.analysis.result import Result
from skytwin_replay.episode.config import ComponentConfig
from skytwin_replay.episode.episode import Event
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.episode.task import Goal, Route, Stage, Task
from tests.support.flights.faults import rows_of
from tests.support.flights.linked_flights import (
    START_S,
    STEP_S,
    cut_before_step_0,
    from_then,
    linked_flight,
)
from tests.support.flights.routes import random_route
from tests.support.samples import as_mesh, box
from tests.support.scenes.yard import flown, playing, route_task, write_yard

LINE = Route(
    np.arange(101.0)[:, None] * [1, 0, 0] + [0, 0, 20],
    np.zeros(101),
    (Stage(1, "path", 0, 100, main=True),),
)
ORBIT = random_route("orbit-h", 3)
ON_THE_LAP_S = START_S + STEP_S * (ORBIT.stages[3].first + 10)
GROUND = box((-500, -500, -1), (500, 500, 0))
OPEN = as_mesh(GROUND)


def walled(y_m):
    return as_mesh(GROUND, box((-50, y_m, 0), (150, y_m + 0.5, 50)))


def judged(episode, mesh=OPEN):
    return analyse(episode, mesh, ScoringConfig())


def blamed(episode, mesh=OPEN):
    diagnosis = judged(episode, mesh).diagnosis
    return diagnosis.cause, diagnosis.layer


def findings(episode, mesh=OPEN):
    found = judged(episode, mesh).diagnosis.findings
    return {finding.kind: finding for finding in found if finding.kind != "official_misleads"}


def real(episode):
    return replace(episode, true=None)


@pytest.mark.parametrize("seen", [lambda episode: episode, real], ids=["simulated", "real"])
class TestWithAndWithoutTheTruth:
    def test_take_off_and_landing_are_not_scored(self, seen):
        touches = [Event(0.0, "contact"), Event(1.0, "reset"), Event(1e4, "contact")]
        episode = seen(linked_flight(ORBIT, events=touches))
        assert (judged(episode).success, findings(episode)) == (True, {})

    def test_a_lap_cut_short_by_an_outage_is_the_links_fault(self, seen):
        episode = seen(linked_flight(ORBIT, outage_s=(ON_THE_LAP_S, ON_THE_LAP_S + 25)))
        assert blamed(episode) == ("tracking_error", "link")
        assert findings(episode).keys() == {"link_gap"}

    def test_wind_is_the_vehicles_fault_though_the_link_dropped_out_too(self, seen):
        wind = from_then(30, [0, 20, 0])
        for outage_s in ((0, 0), (15, 16), (40, 42)):
            episode = seen(linked_flight(LINE, push_m_s=wind, outage_s=outage_s))
            assert blamed(episode) == ("tracking_error", "vehicle")

    def test_a_limit_is_never_the_vehicles_fault(self, seen):
        climb = replace(LINE, positions_m=LINE.positions_m + np.arange(101)[:, None] * [0, 0, 0.2])
        episode = seen(linked_flight(climb, ceiling_m=25))
        assert blamed(episode) == ("safety_stop", "policy")
        assert "The ceiling" in judged(episode).diagnosis.summary
        assert findings(episode).keys() == {"limited"}

    def test_a_limit_that_saved_the_flight_is_only_mentioned(self, seen):
        asked = rows_of(LINE)
        asked[20:80, 2] += 15
        episode = seen(linked_flight(LINE, asked, ceiling_m=21))
        assert (judged(episode).success, findings(episode).keys()) == (True, {"limited"})

    def test_a_limit_excuses_neither_wind_nor_a_wrong_command(self, seen):
        asked = rows_of(LINE)
        asked[5:, 2] += 30
        cause, layer = blamed(seen(linked_flight(LINE, asked, ceiling_m=27)))
        assert (layer, cause != "safety_stop") == ("policy", True)
        windy = linked_flight(LINE, ceiling_m=19.5, push_m_s=from_then(30, [0, 20, 0]))
        assert blamed(seen(windy)) == ("tracking_error", "vehicle")

    def test_a_policy_that_veers_into_a_wall_is_blamed_despite_an_outage(self, seen):
        asked = rows_of(LINE)
        asked[50:, 1] += np.arange(51) * 0.5
        episode = seen(linked_flight(LINE, asked, outage_s=(15, 17)))
        assert blamed(episode, walled(10)) == ("collision", "policy")


def test_gps_drift_is_the_estimators_fault_whatever_was_injected():
    noted = [Event(20.0, "fault_injected", "link loss for 30 s", "link")]
    drift = from_then(20, [0, -0.4, 0], growing=True)
    for outage_s in ((0, 0), (26, 29)):
        episode = linked_flight(LINE, error_m=drift, outage_s=outage_s, events=noted)
        assert blamed(episode) == ("estimator_error", "estimator")
        assert blamed(episode, walled(6)) == ("collision", "estimator")
        assert "fault_injected" not in findings(episode)
    windy = linked_flight(LINE, push_m_s=from_then(21, [0, 20, 0]), events=noted)
    assert blamed(windy) == ("tracking_error", "vehicle")


def test_a_flight_that_was_stopped_after_drifting_does_not_accuse_its_policy():
    stop = Event(45.0, "safety_stop", "No fix.", "estimator")
    flown = linked_flight(LINE, error_m=from_then(20, [0, 0.4, 0], growing=True), events=[stop])
    episode = replace(flown, ending="safety_stop", scored_span_s=(START_S, 45.0))
    assert blamed(episode) == ("safety_stop", "estimator")
    assert findings(episode).keys() == {"estimator_error"}


def test_late_telemetry_is_not_a_wrong_estimate():
    stale = [Event(t_s, "link_gap", "Telemetry was 1.5 s late.", "link") for t_s in range(0, 60, 2)]
    for events in ([], stale):
        text = findings(linked_flight(LINE, delay_s=1.5, events=events))["estimator_error"].text
        assert "arrived 1.5 s late" in text


def test_a_policy_whose_commands_would_have_passed_is_never_blamed():
    spiral = random_route("spiral-down", 1)
    for bearing in np.arange(0, 6.2, 0.8):
        wind = from_then(123, [18 * np.cos(bearing), 18 * np.sin(bearing), 0])
        assert blamed(linked_flight(spiral, push_m_s=wind), None) == ("tracking_error", "vehicle")


def test_a_quadrotor_that_a_gale_blows_away_takes_the_blame(tmp_path):
    scene, gale = (
        write_yard(tmp_path),
        {"pacing": "stream", "airframe": "matrice-350", "wind": {"speed_m_s": 40.0}},
    )
    spec = {"vehicle": ComponentConfig("quadrotor", gale), "frames": "none"}
    task = route_task([(x, 0, 30) for x in range(20)])
    policy = playing([*(Waypoint(place_m, 0.0) for place_m in task.route.positions_m), Stop()])
    episode = flown(tmp_path / "a.mcap", scene, task, policy, **spec)
    assert blamed(episode) == ("tracking_error", "vehicle")
    assert Result.of(episode, "", judged(episode)).vehicle == "quadrotor"


def test_a_small_push_in_a_narrow_gap_is_the_vehicles_fault():
    episode = linked_flight(LINE, push_m_s=from_then(30, [0, 2.5, 0]))
    assert blamed(episode, walled(1.1)) == ("collision", "vehicle")


def test_what_a_passed_flight_survived_is_mentioned_once_for_each_kind():
    events = [
        Event(12.0, "policy_late", "By 3 s.", "policy"),
        Event(22.0, "policy_late", "By 1 s.", "policy"),
        Event(24.0, "failsafe", "Low battery."),
        Event(25.0, "stale_telemetry", "600 ms old.", "link"),
        Event(26.0, "mode", "Offboard"),
    ]
    episode = linked_flight(LINE, outage_s=(30, 31.5), events=events)
    found = findings(episode)
    assert (judged(episode).success, blamed(episode)) == (True, ("none", None))
    assert found.keys() == {"policy_late", "failsafe", "stale_telemetry", "link_gap"}
    assert found["policy_late"].text.endswith("2 times, first at step 5: By 3 s.")


def test_a_hover_that_jumps_across_a_wall_is_a_reset():
    spot = Route(np.tile([50.0, 0, 20], (60, 1)), np.zeros(60))
    episode = real(linked_flight(spot, error_m=from_then(20, [0, 7, 0]), reset_s=20))
    analysis = judged(episode, walled(3))
    assert (analysis.metrics["collision"], analysis.diagnosis.cause) == (None, "none")
    assert "after a jump" in analysis.why_unchecked  # It flies back through the wall.
    assert "reset" in findings(episode, walled(3))
    assert not findings(episode, walled(3)).keys() & {"tracking_error", "near_miss"}
    unmarked = real(linked_flight(spot, error_m=from_then(20, [0, 7, 0])))
    assert blamed(unmarked, walled(3))[0] == "collision"


def test_a_contact_that_the_flight_saw_only_in_its_jumped_estimate_is_no_collision():
    jump = {"error_m": from_then(20, [0, 7, 0]), "reset_s": 20}
    flown = real(linked_flight(LINE, **jump, events=[Event(20.2, "contact")]))
    episode = replace(flown, ending="contact", scored_span_s=(START_S, 20.2))
    assert blamed(episode, walled(3)) == ("safety_stop", "estimator")


def test_a_jump_that_really_drives_it_into_a_wall_is_the_estimators_collision():
    episode = linked_flight(LINE, error_m=from_then(20, [0, -7, 0]), reset_s=20)
    assert blamed(episode, walled(3)) == ("collision", "estimator")


def test_a_policy_that_flies_on_from_a_jumped_estimate_is_not_blamed():
    asked = rows_of(LINE)
    asked[50:, 1] += 7
    episode = linked_flight(LINE, asked, error_m=from_then(29.8, [0, 7, 0]), reset_s=29.8)
    assert blamed(real(episode)) == ("estimator_error", "estimator")


def test_a_jump_excuses_no_collision_long_after_it():
    asked = rows_of(LINE)
    asked[70:, 1] += np.arange(31) * 0.5
    episode = linked_flight(LINE, asked, error_m=from_then(12, [0, 7, 0]), reset_s=12)
    diagnosis = judged(real(episode), walled(3)).diagnosis
    assert (diagnosis.cause, diagnosis.layer) == ("collision", "policy")
    assert diagnosis.contact_step > 70


@pytest.mark.parametrize(
    ("ending", "provoked_by", "verdict"),
    [
        ("link_lost", None, ("link_lost", "link")),
        ("safety_stop", "estimator", ("safety_stop", "estimator")),
        ("safety_stop", None, ("safety_stop", None)),
        ("takeover", None, ("takeover", None)),
        ("contact", None, ("collision", None)),
        ("interrupted", None, ("interrupted", None)),
    ],
)
def test_a_flight_that_ended_in_its_take_off_has_no_scores(ending, provoked_by, verdict):
    whole = linked_flight(LINE)
    episode = cut_before_step_0(whole, 9.0, ending, "The reason.", provoked_by)
    result = Result.of(episode, "", judged(episode))
    assert (result.success, result.started, blamed(episode)) == (False, False, verdict)
    assert result.diagnosis.summary.startswith("Ended before the task began.")
    assert result.diagnosis.summary.endswith("at 9.0 s: The reason.")
    assert result.metrics.keys() == judged(whole).metrics.keys()
    assert {value for name, value in result.metrics.items() if name != "collision"} == {None}
    assert (result.official, result.duration_s, result.stages) == (None, None, ())


def test_a_search_that_ends_by_its_goal_before_it_began_has_not_found_it():
    episode = cut_before_step_0(linked_flight(LINE), 9.0, "link_lost")
    analysis = judged(replace(episode, task=Task("semantic-goal", goal=Goal((0.0, 0.0, 20.0)))))
    assert (analysis.metrics["oracle_success"], analysis.metrics["dts_m"]) == (None, None)


def test_a_flight_that_is_still_taking_off_has_no_verdict():
    analysis = judged(cut_before_step_0(linked_flight(LINE), 5.0, None))
    assert (analysis.diagnosis, set(analysis.metrics.values())) == (None, {None})


@pytest.mark.parametrize("ending", ["interrupted", "stop", "link_lost"])
def test_a_dry_run_is_not_judged(ending):
    carried = real(cut_before_step_0(linked_flight(LINE), 9.0, ending))
    settings = {"spec": {"vehicle": {"kind": "mavlink", "settings": {"dry_run": True}}}}
    analysis = judged(replace(carried, sent=None, settings=settings))
    assert (analysis.success, analysis.diagnosis.cause) == (None, "none")
    assert set(analysis.metrics.values()) == {None}


def test_an_unfinished_flight_has_no_success_and_no_cspl():
    analysis = judged(replace(linked_flight(LINE), ending=None, finished=False))
    assert (analysis.success, analysis.metrics["cspl"], analysis.metrics["ntp"]) == (None, None, 1)
