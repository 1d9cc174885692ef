"""The `mavlink` vehicle with the stand-in for ArduCopter, in one process on a simulated clock."""

import math
from dataclasses import replace

import pytest

from skytwin import SkyTwinError
from skytwin_hil.vehicles import external
from skytwin_hil.vehicles.mavlink.connection import MavlinkConnection
from tests.fakes.ardupilot import Flying
from tests.fakes.ardupilot.copter import BRAKE, GUIDED, LAND, LOITER, ON_GROUND, RTL
from tests.hil.vehicles.aircraft import FENCE, Obliging, corner_task, fly_on, following, texts
from tests.hil.vehicles.in_process import SupervisorBench, ends
from tests.hil.vehicles.px4.bench import LONG

SETPOINT = "SET_POSITION_TARGET_LOCAL_NED"
REQUESTS = {401, 511, 512}


class CopterBench(SupervisorBench):
    def __init__(self, scene, path, monkeypatch):
        super().__init__(monkeypatch)
        self._scene, self._path = scene, path
        monkeypatch.setattr(external, "KIND", replace(external.KIND, make=self._aircraft))

    def fly(self, task=None, policy=None, answers=("arm",), parameters=(), **options):
        self._wire, theirs = ends()
        parameters = {"GUID_TIMEOUT": 1.0} | dict(parameters)
        self.copter = Flying(theirs, parameters, ready_s=2.0, **options)
        self.operator = Obliging(*answers, before_arming=self.before_arming)
        settings = {"kind": "mavlink", "connect": "udp://:1", "placement": "virtual"}
        flight = task or corner_task(), self._path, policy, self.operator
        return fly_on(settings | {"fence": FENCE}, self._scene, *flight, frames="none")

    def fly_into(self, mishap):
        return self.fly(LONG, self.at_step(10, following(LONG), mishap))

    def before_arming(self):
        pass

    def do(self, mishap):
        self.mishap_s = self.copter.now_s
        mishap(self.copter)

    def orders(self, since_s=0.0):
        """What it was sent, but for heartbeats and requests for messages and parameters."""
        heard = (message for t_s, message in self.copter.heard if t_s > since_s)
        names = (getattr(message, "command", message.get_type()) for message in heard)
        return [
            name for name in names if name not in {*REQUESTS, "HEARTBEAT", "PARAM_REQUEST_READ"}
        ]

    def _aircraft(self, settings, context):
        link = MavlinkConnection(self._wire, "the bench")
        return external.autopilot_on(link, self.copter, settings)


@pytest.fixture
def bench(yard, path, monkeypatch):
    return CopterBench(yard, path, monkeypatch)


def test_it_takes_off_by_command_flies_holds_in_brake_and_lands(bench):
    episode, result = bench.fly(answers=("arm", "land"))
    assert result.success, result.diagnosis
    assert texts(episode, "mode") == ["Stabilize", "Guided", "Brake", "Land"]
    assert list(dict.fromkeys(bench.orders())) == [176, 400, 22, SETPOINT]
    assert {m.type_mask for _, m in bench.copter.heard if m.get_type() == SETPOINT} == {0x1C0}
    assert bench.copter.landed == ON_GROUND
    shown = "\n".join(bench.operator.told)
    assert "ArduCopter 4.5.7 (stand-in), system 1" in shown
    assert "it travels up to 9.9 m from 3 m/s" in shown


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"parameters": {"GUID_TIMEOUT": 3.0}}, "fly on for 3 s.*Set GUID_TIMEOUT to 1 or less"),
        ({"parameters": {"GUID_TIMEOUT": math.nan}}, "Set GUID_TIMEOUT"),
        ({"parameters": {"GUID_OPTIONS": 20}}, "GUID_OPTIONS is 20.*Set it to 4"),
        ({"parameters": {"WPNAV_ACCEL": 0.0}}, "could not brake"),
        ({"parameters": {"FS_GCS_ENABLE": 1, "RTL_ALT": 3000}}, "climb to 30 m to return"),
        ({"parameters": {"FENCE_ENABLE": 1, "FENCE_ALT_MAX": 2.0}}, "autopilot's own fence"),
        ({"parameters": {"FS_GCS_ENABLE": 1, "RTL_CLIMB_MIN": 500}}, "height that is not known"),
        ({"parameters": {"FS_THR_ENABLE": 0}}, "cannot tell whether it still hears"),
        ({"has_radio": False}, "no pilot's radio"),
        ({"mav_type": 1}, "is ArduPilot.*MAV_TYPE_FIXED_WING"),
        ({"mav_type": 4}, "is ArduPilot.*MAV_TYPE_HELICOPTER"),
    ],
)
def test_it_is_refused_by_name_and_nothing_is_commanded(bench, options, reason):
    with pytest.raises(SkyTwinError, match=reason):
        bench.fly(**options)
    assert not bench.orders()


def test_a_timeout_that_was_raised_after_the_briefing_is_noticed(bench):
    bench.before_arming = lambda: bench.copter.parameters.update(GUID_TIMEOUT=3.0)
    with pytest.raises(SkyTwinError, match="Set GUID_TIMEOUT"):
        bench.fly()
    assert not bench.orders()


def test_a_refusal_to_arm_is_quoted_and_not_asked_again(bench):
    bench.before_arming = lambda: bench.copter.parameters.update(FRAME_CLASS=0)
    with pytest.raises(SkyTwinError, match='refused to arm: it says "Arm: Need Position'):
        bench.fly()
    assert bench.orders().count(400) == 1


def test_one_that_does_not_lift_off_is_left_in_brake(bench):
    bench.before_arming = lambda: setattr(bench.copter, "is_tied_down", True)
    episode, _ = bench.fly()
    assert texts(episode, "safety_stop") == ["Commands were not followed: it did not take off."]
    assert bench.copter.mode == BRAKE
    assert SETPOINT not in bench.orders()


def pilot_takes_over_and_gives_back(copter):
    copter.switch(LOITER)
    copter.switch(GUIDED)


def own_fence(copter):
    copter.switch(RTL)
    copter.is_beyond_fence = True


def position_lost(copter):
    copter.in_failsafe = True
    copter.switch(LAND)
    copter.has_position = False


@pytest.mark.parametrize(
    ("mishap", "ending", "layer", "text"),
    [
        (pilot_takes_over_and_gives_back, "takeover", None, "was switched to Loiter."),
        (own_fence, "safety_stop", "vehicle", "in Return: it had left its own fence."),
        (position_lost, "safety_stop", "estimator", "in Land: it had lost its position."),
    ],
)
def test_once_control_has_gone_nothing_is_commanded(bench, mishap, ending, layer, text):
    episode, _ = bench.fly_into(mishap)
    (event,) = (event for event in episode.events if event.kind == ending)
    assert (episode.ending, event.layer) == (ending, layer)
    assert event.text.endswith(text)
    assert not bench.orders(bench.mishap_s + 0.1)
    assert not texts(episode, "stale_telemetry")


def test_after_a_cut_link_it_stops_as_promised_and_gets_no_more_setpoints(bench):
    def cut(copter):
        copter.is_cut_off, bench.cut_at_m = True, copter.body.position_m

    episode, _ = bench.fly_into(cut)
    assert episode.ending == "link_lost"
    bench.copter.advance(10)
    assert 2 < math.dist(bench.copter.body.position_m, bench.cut_at_m) < 9.9
    assert math.hypot(*bench.copter.body.velocity_m_s) < 0.1
