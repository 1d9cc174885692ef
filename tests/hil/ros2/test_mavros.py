"""The `mavros` vehicle, on its stand-in and a simulated clock."""

import math

import numpy as np
import pytest

from skytwin import SkyTwinError, Stop, Velocity
from tests.fakes.ros2.bench import Bench
from tests.fakes.ros2.mavros import Mavros
from tests.hil.vehicles.aircraft import SITE, Obliging, following, texts
from tests.hil.vehicles.px4.conftest import yard
from tests.support.scenes.yard import playing, route_task

__all__ = ["yard"]

LONG = route_task([(x, 0, 3) for x in range(-20, 0)])
COMMANDS = ("setpoint", "set_mode", "arming")


@pytest.fixture
def bench(yard, tmp_path, monkeypatch):
    return Bench("mavros", yard, tmp_path, monkeypatch)


def values(bench, name):
    return [arrival.value for arrival in bench.record.of(name)]


def test_a_flight_waits_for_parameters_passes_and_lands_when_asked(bench):
    episode, result = bench.fly(operator=Obliging("arm", "land"), parameters_after_s=12)
    assert result.success
    assert values(bench, "set_mode") == ["OFFBOARD", "AUTO.LOITER", "AUTO.LAND"]
    assert texts(episode, "mode") == ["Hold", "Offboard", "Hold", "Land"]
    assert texts(episode, "message") == ["Armed by external command"]
    assert bench.record.positions_m[-1] == pytest.approx((4, 4, 0), abs=0.3)
    assert episode.settings["aircraft"]["parameters"]["COM_OBL_RC_ACT"] == 5
    assert "PX4, through /mavros" in bench.operator.told[0]


def test_the_wire_is_east_north_up_with_yaw_from_east(bench):
    bench.fly(LONG, playing([Velocity((2, 1, 0.5), 0.5)] * 10 + [Stop()]))
    moving = [setpoint for setpoint in values(bench, "setpoint") if len(setpoint) > 2]
    _, _, velocity_m_s, _, turn_rad_s = max(moving, key=lambda setpoint: setpoint[2][0])
    assert (*velocity_m_s, turn_rad_s) == pytest.approx((2, 1, 0.5, 0.5), abs=1e-3)
    position_m, yaw_rad, *_ = moving[-1]
    assert (*position_m, yaw_rad) == pytest.approx((30 + 4, -12 + 2, 1 + 2.8 + 1, 1), abs=0.05)


def test_on_site_gps_places_it_wherever_its_local_origin_is(bench):
    place = SITE.geodetic(np.array([-20.0, -15, 3]))
    episode, result = bench.fly(settings={"placement": "site"}, place=tuple(place))
    assert result.success
    assert episode.estimated.positions_m[0] == pytest.approx((-20, -15, 0.2), abs=0.1)
    assert math.hypot(*bench.record.positions_m[-1, :2]) == pytest.approx(30.6, abs=0.3)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"battery": 0.2}, "battery is at 20%"),
        ({"battery": -0.01}, "charge is unknown"),
        ({"satellites": 0}, "no 3D fix"),
        ({"accuracy_m": 6.0}, "good to 6.0 m"),
        ({"parameters": {"COM_OBL_RC_ACT": 0}}, "COM_OBL_RC_ACT, is 0"),
        ({"parameters": {"COM_OF_LOSS_T": 30.0}}, "fly on for 30 s"),
        ({"parameters": {"COM_OBL_RC_ACT": None}}, "autopilot must be PX4"),
        ({"parameters": {"MAV_TYPE": 1}}, "not a multirotor"),
        ({"has_radio": False}, "hears no pilot's radio"),
        ({"muted": ["sys_status"]}, "Whether it hears a radio is unknown"),
        ({"parameters": {"COM_OBL_RC_ACT": 3}}, "climb to 60 m to return"),
        ({"armed": True}, "already armed"),
        ({"muted": ["state"]}, "Nothing arrived on /mavros/state"),
        ({"settings": {"placement": "site"}, "satellites": 0}, "where on Earth"),
    ],
)
def test_it_is_not_armed(bench, options, words):
    with pytest.raises(SkyTwinError, match=words):
        bench.fly(**options)
    assert not bench.record.of(*COMMANDS)


def test_a_simulator_needs_no_radio_and_the_rule_for_the_sticks_is_shown(bench):
    parameters = {"COM_RC_OVERRIDE": None, "MAN_OVERRIDE_SPD": 1.0}
    with pytest.raises(SkyTwinError, match="did not confirm"):
        bench.fly(
            operator=Obliging(),
            settings={"simulator": True},
            has_radio=False,
            parameters=parameters,
        )
    assert "takes over too (MAN_OVERRIDE_SPD is 1)" in bench.operator.told[0]
    assert "it travels up to 6.9 m" in bench.operator.told[0]


def test_a_text_of_exactly_fifty_letters_hides_no_other(bench):
    said = ["x" * 50, "Low battery", "y" * 50, "Failsafe activated: entering Hold"]
    policy = following(LONG)
    for step, text in reversed([*zip((2, 6, 9, 9), said, strict=True)]):
        policy = bench.at_step(step, policy, "say", text=text)
    episode, result = bench.fly(LONG, policy)
    assert set(said) <= set(texts(episode, "message"))
    assert result.diagnosis.cause == "safety_stop"


def test_a_mode_that_was_only_sent_is_not_believed(bench):
    with pytest.raises(SkyTwinError, match="refused to enter Offboard"):
        bench.fly(offboard_needs_s=1000)
    assert not bench.record.of("arming")


def test_a_refusal_to_arm_is_quoted_whole_and_offboard_is_left(bench):
    said = "Preflight Fail: Compass 0 uncalibrated, and a tail past fifty letters"
    with pytest.raises(SkyTwinError, match=f'refused to arm: it says "{said}"'):
        bench.fly(refuse_arming=said)
    assert values(bench, "arming") == [True]
    assert bench.stand_in.mode == "AUTO.LOITER"


def test_arming_that_state_does_not_show_is_not_called_a_refusal(bench, monkeypatch):
    monkeypatch.setattr(Mavros, "on_cmd_arming", lambda *_: {"success": True})
    with pytest.raises(SkyTwinError, match="MAY BE ARMED"):
        bench.fly()


def test_nor_is_arming_whose_acknowledgement_was_lost(bench, monkeypatch):
    arm = Mavros.on_cmd_arming
    monkeypatch.setattr(Mavros, "on_cmd_arming", lambda *given: arm(*given) | {"success": False})
    assert bench.fly()[1].success


def test_an_aircraft_that_someone_else_flies_in_offboard_is_left_in_it(bench, monkeypatch):
    def armed_by_another(stand_in, _):
        stand_in.armed = True
        monkeypatch.setattr(Mavros, "behave", lambda _: None)
        stand_in.mode = "OFFBOARD"

    monkeypatch.setattr(Mavros, "on_setpoint_raw_local", armed_by_another)
    with pytest.raises(SkyTwinError, match="someone else has armed it"):
        bench.fly()
    assert not bench.record.of("set_mode", "arming")


@pytest.mark.parametrize(
    ("mishap", "arguments", "cause", "layer", "words", "within_s"),
    [
        ("takeover", {}, "takeover", None, "switched to Position", 1.1),
        ("failsafe", {}, "safety_stop", "vehicle", "failsafe took over, in Return", 1.1),
        ("disconnect", {}, "link_lost", "link", "lost its link to PX4", 1.1),
        ("mute", {"duration_s": 1.5}, "link_lost", "link", "local_position/odom", 1.1),
        ("mute", {"only": ["local_position/odom"]}, "link_lost", "link", "position/odom", 3.1),
        ("mute", {"only": ["state"]}, "link_lost", "link", "/mavros/state", 3.6),
    ],
)
def test_once_control_is_lost_nothing_more_is_sent(
    bench, mishap, arguments, cause, layer, words, within_s
):
    episode, result = bench.fly(LONG, bench.at_step(4, following(LONG), mishap, **arguments))
    assert (result.diagnosis.cause, result.diagnosis.layer) == (cause, layer)
    assert words in texts(episode, cause)[0]
    assert bench.since(mishap, "setpoint")[-1].t_s < within_s
    assert not bench.since(mishap, "set_mode", "arming")
    assert bench.operator.asked == ["arm"]


@pytest.mark.parametrize("mishap", ["jump", "lose_position"])
def test_a_bad_estimate_ends_in_a_hold(bench, mishap):
    arguments = {"enu_m": (0, 7, 0)} if mishap == "jump" else {}
    _, result = bench.fly(LONG, bench.at_step(4, following(LONG), mishap, **arguments))
    assert (result.diagnosis.cause, result.diagnosis.layer) == ("safety_stop", "estimator")
    assert values(bench, "mode")[-1] == "AUTO.LOITER"
    assert np.abs(bench.record.positions_m[:, 1]).max() < 0.5


def test_a_takeover_that_state_does_not_show_yet_is_not_overruled_by_a_hold(bench):
    """The policy's fault ends the flight at once, while the last `state` still says Offboard."""
    policy = bench.at_step(0, playing(["no action"]), "takeover")
    _, result = bench.fly(LONG, policy)
    assert result.diagnosis.cause == "policy_error"
    assert values(bench, "set_mode") == ["OFFBOARD"]
    assert bench.stand_in.mode == "POSCTL"


def test_nor_is_one_during_the_hold_overruled_by_a_landing(bench):
    operator = Obliging("arm", "land")
    agrees = operator.agrees

    def takes_over_first(question, word):
        if word == "land":
            bench.stand_in.do("takeover")
        return agrees(question, word)

    operator.agrees = takes_over_first
    bench.fly(operator=operator)
    assert bench.stand_in.mode == "POSCTL"
    assert "no longer ours" in " ".join(operator.told)
