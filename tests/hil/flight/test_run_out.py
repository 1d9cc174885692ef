"""What a vehicle does after its ending is recorded, and counts for collisions only."""

from dataclasses import replace

import numpy as np
import pytest

from skytwin import Stop, Velocity
from skytwin_core.geometry.transforms import Pose
from skytwin_hil.flight import flight as flying
from skytwin_hil.flight.runner import result_of, run_episode
from skytwin_hil.vehicles.base import Vehicle
from skytwin_hil.vehicles.types import VehicleState
from skytwin_replay.analysis.analyse import analyse
from skytwin_replay.analysis.collisions import reasons
from skytwin_replay.episode.config import ComponentConfig
from skytwin_replay.episode.episode import Event
from skytwin_replay.episode.mcap.reader import read_recording
from skytwin_replay.episode.scoring_config import USUAL
from skytwin_replay.runs.gates.check import check_run
from skytwin_replay.runs.gates.definition import parse_gate
from tests.support.scenes.yard import WALL_X_M, Scripted, flight_of, route_task

TASK = route_task([(x, 0, 5) for x in range(18)])
GATES = ["every:holds>=1", "every:run_out_m<=8", "every:collision<=0"]


def fly(yard, path, last=Stop, at_m=10, **vehicle):
    """Fly at the wall at 5 m/s, and give a last answer at `at_m`."""
    policy = Scripted(lambda seen: last() if seen.position_m[0] > at_m else Velocity((5, 0, 0)))
    flight = flight_of(yard, TASK, path=path, vehicle=ComponentConfig("quadrotor", vehicle))
    run_episode(flight, policy)
    return read_recording(path), result_of(flight)


def passes(result):
    return check_run([parse_gate(gate, USUAL, "") for gate in GATES], [result]).passed


def broken():
    raise RuntimeError("Out of memory")


@pytest.mark.parametrize("last", [Stop, broken])
def test_a_gate_can_ask_that_it_holds_within_a_distance(yard, path, last):
    episode, result = fly(yard, path, last)
    from_m = episode.true.pose_at(episode.step_t_s[-1]).position_m
    assert result.run_out == "holds"
    assert result.metrics["run_out_m"] == pytest.approx(
        episode.true.positions_m[:, 0].max() - from_m[0], abs=0.1
    )
    assert result.metrics["min_clearance_m"] < 5.1
    assert passes(result)


def test_braking_into_a_wall_after_a_policys_error_is_a_collision(yard, path):
    episode, result = fly(yard, path, broken, at_m=17.5)
    assert episode.flown.positions_m[:, 0].max() < WALL_X_M - 1
    assert (result.ending, result.run_out) == ("policy_error", "crashed")
    assert (result.diagnosis.cause, result.diagnosis.layer) == ("collision", "policy")
    assert "Out of memory" in result.diagnosis.summary
    assert "hit a wall" in result.diagnosis.summary
    assert (result.success, result.metrics["collision"]) == (False, True)
    assert not passes(result)
    without = analyse(episode.with_settings(run_out=None), yard.mesh, USUAL).metrics
    assert without["collision"] is False
    assert all(result.metrics[name] == without[name] for name in ("avg_tcr", "ndtw", "ntp"))


class Failing(Vehicle):
    """Its link is lost at the first step, and it then moves as `velocity_m_s(t_s)` says."""

    def __init__(self, velocity_m_s, for_s=np.inf):
        self._velocity_m_s, self._for_s, self.facts = velocity_m_s, for_s, {}

    def start(self, pose, t_s):
        self._now = VehicleState(t_s, pose)
        return [self._now]

    def follow(self, setpoint):
        self._now = replace(self._now, t_s=0.2)
        return [self._now.with_events([Event(0.2, "link_lost", "", "link")])]

    def idle(self, target):
        t_s = self._now.t_s + 0.25
        position_m = self._now.true.position_m + 0.25 * np.array(self._velocity_m_s(t_s))
        is_down = position_m[2] <= 0.3
        position_m[2] = max(position_m[2], 0.3)
        events = (Event(t_s, "contact"),) if is_down else ()
        self._now = VehicleState(t_s, Pose.level(position_m, 0), events=events)
        return [self._now] if t_s < self._for_s else []


@pytest.mark.parametrize(
    ("vehicle", "outcome", "collision"),
    [
        (Failing(lambda t_s: (0, 2 * (t_s < 2), 0)), "holds", False),
        (Failing(lambda t_s: (0, 0, -0.7)), "landed", False),
        (Failing(lambda t_s: (0, 0, -0.7 * (t_s > 5))), "landed", False),
        (Failing(lambda t_s: (0, 0, -5)), "crashed", True),
        (Failing(lambda t_s: (1, 0, 0)), "crashed", True),
        (Failing(lambda t_s: (2.5, 0, -0.6)), "crashed", True),
        (Failing(lambda t_s: (np.cos(t_s), np.sin(t_s), 0)), "still_moving", None),
        (Failing(lambda t_s: (1, 0, 0), for_s=2), "still_moving", None),
        (Failing(lambda t_s: (1, 0, 0), for_s=0), None, None),
    ],
    ids=["stops", "lands", "waits", "falls", "coasts", "skids", "circles", "dies", "is gone"],
)
def test_a_failsafe_is_followed_to_its_end(yard, path, monkeypatch, vehicle, outcome, collision):
    monkeypatch.setattr(flying, "make_vehicle", lambda *_: vehicle)
    _, result = fly(yard, path)
    assert (result.run_out, result.metrics["collision"]) == (outcome, collision)
    assert result.why_unchecked == (reasons.STILL_MOVING if collision is None else None)
    assert result.metrics["landed"] is (outcome and outcome == "landed")
    cause = "collision" if collision else "link_lost"
    assert (result.diagnosis.cause, result.diagnosis.layer) == (cause, "link")
    if outcome == "landed":
        assert result.metrics["min_clearance_m"] == pytest.approx(5)


@pytest.mark.parametrize(("cut_s", "outcome"), [(1.5, "holds"), (3.6, "crashed")])
def test_a_cut_link_is_judged_by_where_the_failsafe_stops(yard, path, cut_s, outcome):
    _, result = fly(yard, path, at_m=99, link={"cut": {"from_s": cut_s}})
    assert result.run_out == outcome
    assert passes(result) == (outcome == "holds")
