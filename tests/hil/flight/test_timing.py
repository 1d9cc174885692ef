"""Pacing and latency: a simulated vehicle flies at the speed, and with the delay, of a real one."""

import time
from dataclasses import replace

import numpy as np
import pytest

import skytwin
from skytwin import Stop, Velocity
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.flight.cameras.twin import TwinCameras
from skytwin_hil.flight.resolve import FlightRequest
from skytwin_hil.flight.runner import PolicyRunner, result_of, run_episode
from skytwin_hil.flight.timing.latency import measured_latency_s
from skytwin_hil.policies.base import Answer
from skytwin_replay.analysis.analyse import analyse
from skytwin_replay.analysis.time_series import traces
from skytwin_replay.episode.config import ComponentConfig, FlightOptions, Parent
from skytwin_replay.episode.mcap.reader import read_recording
from skytwin_replay.episode.scene_resolver import SceneResolver
from skytwin_replay.episode.scoring_config import USUAL
from tests.support.scenes.yard import Scripted, flight_of, flown, route_task, search_task

QUADROTOR = ComponentConfig("quadrotor")
TASK = route_task([(x, -20, 5) for x in range(40)])


def cruising(steps=20, took_s=lambda step: 0.0):
    def answer(seen):
        return Answer(Velocity((5, 0, 0)) if seen.step < steps else Stop(), None, took_s(seen.step))

    return Scripted(answer)


def latencies_s(episode):
    return [decision.latency_s for decision in episode.decisions]


def test_a_velocity_is_flown_at_its_speed_and_the_result_says_so(yard, path):
    flight = flight_of(yard, TASK, path=path, vehicle=QUADROTOR)
    run_episode(flight, cruising(30))
    before_m, after_m = read_recording(path).true.positions_at(np.array([4.0, 5.0]))
    assert after_m[0] - before_m[0] == pytest.approx(5, abs=0.2)
    pace = result_of(flight).pace
    assert (pace.pacing, pace.asked_speed_m_s) == ("stream", pytest.approx(5))
    assert 4 < pace.speed_m_s < 5 < pace.top_speed_m_s < 6


@pytest.mark.parametrize(
    ("interface", "vehicle", "pacing"),
    [
        ("native", QUADROTOR, "stream"),
        ("aerialdojo", QUADROTOR, "settle"),
        ("native", ComponentConfig("quadrotor", {"pacing": "settle"}), "settle"),
        ("native", ComponentConfig("kinematic"), None),
    ],
)
def test_the_pacing_is_the_interfaces_unless_it_is_given(yard, interface, vehicle, pacing):
    with flight_of(yard, search_task(), ComponentConfig(interface), vehicle=vehicle) as flight:
        assert flight.spec.vehicle.settings.get("pacing") == pacing


@pytest.mark.parametrize(
    ("latency_s", "flown_s", "every_s"),
    [(0.0, 0.0, 0.2), (0.05, 0.05, 0.2), (0.1, 0.1, 0.2), (0.12, 0.15, 0.25), (0.5, 0.5, 0.6)],
)
def test_only_what_outlasts_the_end_of_a_step_slows_the_flight(
    yard, path, latency_s, flown_s, every_s
):
    policy = cruising(6)
    episode = flown(path, yard, TASK, policy, vehicle=QUADROTOR, latency_s=latency_s)
    assert latencies_s(episode) == [flown_s] * 7
    assert np.diff(episode.step_t_s)[1:] == pytest.approx(every_s)
    assert [seen.t_s for seen in policy.seen] == pytest.approx(episode.step_t_s)
    # Each step is due one step's time after its answer took effect.
    assert episode.commanded.t_s[1:] == pytest.approx(episode.step_t_s[:-1] + flown_s + 0.2)
    assert np.diff(episode.true.t_s) == pytest.approx(0.05)


def test_a_vehicle_flies_on_into_a_wall_while_its_policy_thinks(yard, path):
    task = route_task([(x, 0, 5) for x in range(10, 31)])
    policy = cruising(took_s=lambda step: 2.0 if step == 10 else 0.0)
    episode = flown(path, yard, task, policy, vehicle=QUADROTOR)
    assert (episode.ending, len(episode.step_t_s), len(episode.decisions)) == ("contact", 11, 11)


def test_a_late_answer_is_dropped_as_on_a_real_aircraft(yard, path):
    times_s = iter([0, 0, 3.0, 0, 0, 0])
    policy = cruising(4, lambda step: next(times_s))
    episode = flown(path, yard, TASK, policy, vehicle=QUADROTOR)
    assert [seen.step for seen in policy.seen] == [0, 1, 2, 2, 3, 4]
    assert policy.seen[3].t_s == pytest.approx(3.4)
    assert [event.t_s for event in episode.events if event.kind == "policy_late"] == [3.4]
    assert (episode.ending, latencies_s(episode)) == ("stop", [0] * 5)


@pytest.mark.parametrize(
    ("settings", "ending", "decided"),
    [({}, "policy_stall", 0), ({"safety": {"late_s": 2.5}}, "stop", 3)],
)
def test_a_policy_that_is_always_late_ends_its_flight(yard, path, settings, ending, decided):
    vehicle = ComponentConfig("quadrotor", settings)
    episode = flown(path, yard, TASK, cruising(2), vehicle=vehicle, latency_s=2.5)
    assert (episode.ending, len(episode.decisions)) == (ending, decided)


@pytest.mark.real_time
def test_a_policy_is_timed_without_the_rendering_that_it_asks_for(yard, path, monkeypatch):
    def slowly(cameras, mounts, now):
        time.sleep(0.6)
        return capture(cameras, mounts, now)

    def answer(seen):
        seen.images["eye"]
        time.sleep(0.2)
        return Stop()

    capture = TwinCameras.capture
    monkeypatch.setattr(TwinCameras, "capture", slowly)
    episode = flown(path, yard, TASK, Scripted(answer), vehicle=QUADROTOR, frames="read")
    assert 0.2 <= episode.decisions[0].latency_s < 0.6


def test_a_measured_time_becomes_whole_ticks():
    took_s = [-1, 0.001, 0.045, 0.05, 0.29, 0.501, 1e9]
    assert list(map(measured_latency_s, took_s)) == [0, 0, 0, 0.05, 0.3, 0.55, 600]


def test_recorded_actions_take_as_long_as_they_took(yard, path):
    policy = cruising(8, lambda step: 0.15 * (step % 4))
    first = flown(path, yard, TASK, policy, vehicle=QUADROTOR)
    options = FlightOptions(
        policy=ComponentConfig("recorded", {"episode": str(path)}), vehicle=QUADROTOR
    )
    flight = FlightRequest(str(path), SceneResolver(), options).resolve().flight(path.parent)
    PolicyRunner().fly(flight)
    again = read_recording(flight.path)
    assert latencies_s(again) == latencies_s(first) == [0, 0.15, 0.3, 0.45] * 2 + [0]
    assert np.array_equal(again.true.positions_m, first.true.positions_m)
    trace = traces(again, analyse(again, None, USUAL), USUAL)["latency"]
    assert (trace.unit, *trace.values[:3]) == ("ms", 0, 150, 300)
    stopped = replace(again, decisions=again.decisions[:4])
    trace = traces(stopped, analyse(stopped, None, USUAL), USUAL)["latency"]
    assert (trace.t_s[-1], trace.values[-1]) == (again.flown.t_s[-1], 450)


@pytest.mark.parametrize(
    ("options", "latency_s"),
    [({}, 0.3), ({"latency_s": "measured"}, 0), ({"policy": ComponentConfig("another")}, 0)],
)
def test_a_branch_keeps_the_latency_of_its_parents_policy(yard, path, options, latency_s):
    parent = flown(path, yard, TASK, cruising(4), vehicle=QUADROTOR, latency_s=0.3)
    options = FlightOptions(parent=Parent(str(path), 2), vehicle=QUADROTOR, **options)
    interface = parent.metadata.flown.interface
    flight = FlightRequest("", SceneResolver(), options, interface).resolve().flight(path.parent)
    run_episode(flight, cruising(4))
    assert latencies_s(read_recording(flight.path)) == [0.3] * 2 + [latency_s] * 3


def test_kinematic_takes_no_time_to_think(yard, path):
    episode = flown(path, yard, TASK, cruising(3, lambda step: 5.0))
    assert episode.step_t_s == pytest.approx([0, 0.2, 0.4, 0.6])
    assert latencies_s(episode) == [None] * 4


@pytest.mark.parametrize(
    ("vehicle", "latency_s", "words"),
    [
        ("kinematic", 0.3, "teleports"),
        *(("quadrotor", bad, "from 0 to 600") for bad in (-1, "slow", float("nan"), 1e9, True)),
    ],
)
def test_a_latency_that_cannot_be_flown_is_refused(yard, tmp_path, vehicle, latency_s, words):
    with pytest.raises(SkyTwinError, match=words):
        skytwin.fly(yard.source, "landing", out=tmp_path, vehicle=vehicle, latency_s=latency_s)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("latency_s", "least_s"), [(None, 0.2), (0.5, 0.6), ("measured", 0.25)])
def test_an_environment_counts_its_callers_time_only_if_asked(yard, latency_s, least_s):
    interface = {"kind": "native", "cameras": []}
    env = skytwin.make_env(
        yard.source, "landing", vehicle="quadrotor", interface=interface, latency_s=latency_s
    )
    env.reset(seed=0)
    time.sleep(0.15)
    (t_s,) = env.step(Velocity((1, 0, 0)))[0]["t_s"]
    env.close()
    assert t_s >= least_s if latency_s == "measured" else t_s == pytest.approx(least_s)
