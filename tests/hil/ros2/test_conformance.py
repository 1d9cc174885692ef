"""One policy on every vehicle: the same directions, and the same verdict.

Those on the wall clock mostly sleep, so they fly together. It is one test, since a second would
fly them all again in another worker.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pytest

from skytwin import Stop, Velocity
from skytwin_hil.vehicles import VEHICLES, is_real, simulated_kinds
from tests.fakes import ardupilot
from tests.fakes.px4 import Options, board, flying, write_build
from tests.hil.ros2.flights import PATIENT, Trip, Trips
from tests.hil.vehicles.aircraft import FENCE, Obliging, fly_on, texts
from tests.hil.vehicles.px4.conftest import yard
from tests.support.scenes.yard import WALL_X_M, Scripted, route_task

__all__ = ["yard"]

pytestmark = pytest.mark.real_time

STANCE_M = 0.2
QUICK = Options(quick=True, heading_deg=80, parameters={"COM_OBL_RC_ACT": 5, "COM_OF_LOSS_T": 5.0})


def forward_left_up_and_turn_left(observation):
    actions = [Velocity((2, 1, 0.5), 0, "body")] * 5 + [Velocity((0, 0, 0), 0.75)] * 4 + [Stop()]
    return actions[observation.step]


def straight_on(observation):
    return Velocity((2, 0, 0), 0, "body")


_STEPS = np.arange(10)
CLEAR = route_task(
    np.minimum(_STEPS, 5)[:, None] * (0.4, 0.2, 0.1) + (0, 0, 1.7), np.maximum(_STEPS - 5, 0) * 0.15
)
END = (2.0, 1.0, 2.2, 0.6)
BLOCKED = route_task([(WALL_X_M - 3 + 0.4 * x, 0, 1.7) for x in range(20)], kind="traversal")
CASES = {"clear": (CLEAR, forward_left_up_and_turn_left), "blocked": (BLOCKED, straight_on)}


class Flown(NamedTuple):
    episode: object
    diagnosis: object
    truth: tuple | None
    """East, north, up and yaw at the end, by a stand-in that shares no frames with the product."""


def fly_here(settings, yard, folder, case, operator=None):
    (task, answer), path = CASES[case], folder / f"{settings['kind']}-{case}.mcap"
    episode, result = fly_on(settings, yard, task, path, Scripted(answer), operator, frames="none")
    return Flown(episode, result.diagnosis, None)


def fly_simulated(kind, yard, folder, case):
    settings = {"kind": kind} | ({} if kind == "kinematic" else {"pacing": "stream"})
    if kind == "px4":
        settings["px4"] = str(write_build(folder / "px4", QUICK).folder)
    if kind == "ardupilot":
        settings["ardupilot"] = str(ardupilot.write_build(folder / f"ardupilot-{case}"))
    return fly_here(settings, yard, folder, case)


def fly_over_mavlink(kind, yard, folder, case):
    with board(QUICK) if kind == "hitl" else flying("udp", QUICK) as autopilot:
        settings = {"kind": kind, "connect": autopilot.url, "safety": PATIENT}
        settings |= {"placement": "site" if kind == "hitl" else "virtual", "connect_s": 60}
        settings |= {"fence": FENCE | {"floor_m": 0.5}, "simulator": True}
        flown = fly_here(settings, yard, folder, case, Obliging("arm"))
    state = autopilot.record.states[-1]
    north_m, east_m, down_m = state.position_m
    truth = east_m, north_m, STANCE_M - down_m, math.pi / 2 - state.yaw_rad
    return flown._replace(truth=truth) if kind == "mavlink" else flown


@pytest.fixture
def flights(ros, yard, tmp_path, monkeypatch):
    monkeypatch.delenv("SKYTWIN_PX4", raising=False)

    def pairs(*kinds):
        return [(kind, case) for kind in kinds for case in CASES]

    # These go first, which also compiles the physics once for all.
    flown = {
        key: fly_simulated(key[0], yard, tmp_path, key[1]) for key in pairs(*simulated_kinds())
    }
    over_dds = pairs("mavros", "dji")
    plans = [Trip(kind, CASES[case][0], Scripted(CASES[case][1])) for kind, case in over_dds]
    trips = Trips(ros, yard, tmp_path, plans)
    with ThreadPoolExecutor(4) as pool:
        jobs = {
            (kind, case): pool.submit(fly_over_mavlink, kind, yard, tmp_path, case)
            for kind, case in pairs("mavlink", "hitl")
        }
    for key, (episode, diagnosis, record) in zip(over_dds, trips.outcomes(), strict=True):
        assert episode, f"{key}: {diagnosis}"
        (east_m, north_m, up_m), yaw_rad = record.track[-1].position_m, record.track[-1].yaw_rad
        flown[key] = Flown(episode, diagnosis, (east_m, north_m, up_m + STANCE_M, yaw_rad))
    return flown | {key: job.result() for key, job in jobs.items()}


def test_every_vehicle_flies_the_same_way_to_the_same_verdict(flights):
    for kind in VEHICLES.names():
        episode, diagnosis, truth = flights[kind, "clear"]
        assert (diagnosis.cause, episode.ending) == ("none", "stop"), (kind, diagnosis.summary)
        end = (*episode.flown.positions_m[-1], episode.flown.yaw_rad[-1])
        assert end == pytest.approx(END, abs=0.3), kind
        assert (truth or end) == pytest.approx(END, abs=0.3), kind

        episode, diagnosis, _ = flights[kind, "blocked"]
        verdict = "safety_stop" if is_real(kind) else "collision"
        assert diagnosis.cause == verdict, (kind, diagnosis.summary)
        assert "mesh" in texts(episode, episode.ending)[0], kind
        whole = episode.true or episode.estimated  # It includes the braking after the ending.
        assert WALL_X_M - 2 < whole.positions_m[:, 0].max() < WALL_X_M, kind
