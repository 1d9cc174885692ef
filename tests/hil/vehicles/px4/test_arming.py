"""What a real aircraft must pass before it is armed, on the stand-in autopilot."""

import pytest

from skytwin import SkyTwinError
from skytwin_hil.vehicles.px4.control import Px4Control
from tests.fakes.px4 import BAD_FIX
from tests.hil.vehicles.aircraft import FENCE, Obliging, corner_task
from tests.hil.vehicles.px4.bench import ARM, place_of
from tests.support.scenes.yard import Scripted

PX4_1_18 = {"COM_RC_OVERRIDE": None, "EKF2_GPS_DELAY": None}


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"battery_percent": 20}, "battery is at 20%"),
        ({"fix": BAD_FIX}, "GPS fix is bad|sends no"),
        ({"fix": (3, 12, 6.0)}, "GPS fix is bad|sends no"),
        ({"parameters": {"COM_OBL_RC_ACT": 0}}, "COM_OBL_RC_ACT, is 0"),
        ({"parameters": {"COM_OF_LOSS_T": 30.0}}, "fly on for 30 s"),
        ({"sticks": False}, "hears no pilot's radio.*--simulator"),
        ({"clock_pace": 0.6}, "clock has run at (5[5-9]|6[0-5])% of real time"),
        ({"parameters": {"COM_OBL_RC_ACT": 3}}, "climb to 30 m to return, and the fence's ceiling"),
        ({"parameters": {"GF_MAX_HOR_DIST": 5}}, r"own fence, the flight goes 0\.7 m beyond"),
        ({"parameters": {"COM_OBL_RC_ACT": None}}, "COM_OBL_RC_ACT could not be read"),
        ({"vehicle": {"fence": FENCE | {"floor_m": -2}}}, "floor is 2 m below the ground"),
        ({"autopilot_type": 4}, "is MAV_AUTOPILOT_OPENPILOT"),
        ({"vehicle": {"fence": None}}, "needs a geofence"),
        ({"vehicle": {"fence": FENCE | {"radius_m": 4}}}, r"route goes 2\.2 m beyond the fence"),
        ({"vehicle": {"fence": FENCE | {"floor_m": 5}}}, "route goes .* below the fence's floor"),
        ({"task": corner_task(z_m=30)}, "transit goes .* above the fence's ceiling"),
        ({"vehicle": {"placement": "site"}}, "not at the scanned place"),
        (
            {"vehicle": {"placement": "site"}, "place": place_of((0, 5, 30))},
            "29.8 m above the mesh",
        ),
        ({"operator": Obliging()}, "did not confirm"),
    ],
)
def test_it_is_not_armed(bench, settings, words):
    with pytest.raises(SkyTwinError, match=words):
        bench.fly(**settings)
    assert bench.commanded_nothing
    assert not bench.path.exists()


@pytest.mark.parametrize(
    ("mishap", "arguments", "words"),
    [("battery", {"percent": 10}, "battery"), ("carry", {"ned_m": (5, 0, 0)}, "has moved")],
)
def test_it_is_checked_again_after_the_confirmation(bench, mishap, arguments, words):
    def meanwhile():
        bench.autopilot.do(mishap, **arguments)
        bench.autopilot.advance(2, lambda: None)

    with pytest.raises(SkyTwinError, match=words):
        bench.fly(operator=Obliging("arm", before_arming=meanwhile))
    assert bench.commanded_nothing


def test_the_real_height_and_extent_are_shown_before_the_confirmation(bench):
    with pytest.raises(SkyTwinError):
        bench.fly(corner_task(z_m=60), operator=Obliging(), vehicle={"twin_point_m": (-3, 0, 55)})
    (shown,) = bench.operator.told
    assert "Route      5.0 to 5.0 m up, within 8.1 m (+3 to +7 m east, +0 to +4 m north)" in shown
    assert "Transit    0.0 to 5.0 m up, within 3.0 m" in shown
    assert "Link lost  it flies on for 1 s, and then enters Hold" in shown
    assert "NOTHING about real obstacles" in shown


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "If we die  it travels up to 6.9 m from 3 m/s"),
        ({}, "Own fence  none is set"),
        ({"parameters": {"GF_MAX_HOR_DIST": 35}}, "the autopilot enters Hold beyond 35 m out"),
        ({"parameters": {"GF_MAX_HOR_DIST": 3, "GF_ACTION": 1}}, "Own fence  none is set"),
        ({"parameters": {"COM_OBL_RC_ACT": 3, "RTL_RETURN_ALT": 10}}, "enters Return"),
        ({}, "the sticks do NOT take over (COM_RC_OVERRIDE is 1)"),
        ({"parameters": {"COM_RC_OVERRIDE": 3}}, "a stick takes over too"),
        ({"parameters": PX4_1_18 | {"MAN_OVERRIDE_SPD": 1.0}}, "too (MAN_OVERRIDE_SPD is 1)"),
        ({"parameters": PX4_1_18 | {"MAN_OVERRIDE_SPD": -1.0}}, "do NOT take over (MAN_OVER"),
        ({"sticks": False, "vehicle": {"simulator": True}}, "radio is NOT checked for"),
        ({"vehicle": {"fence": FENCE | {"floor_m": -2}, "floor_below_take_off": True}}, "-2 to 15"),
    ],
)
def test_what_protects_it_is_shown_before_the_confirmation(bench, options, words):
    with pytest.raises(SkyTwinError, match="did not confirm"):
        bench.fly(operator=Obliging(), **options)
    assert words in bench.operator.told[0]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda px4: setattr(px4.options, "sticks", False), "no pilot's radio"),
        (lambda px4: px4.parameters.update(COM_OF_LOSS_T=4.0), "failsafes have changed"),
    ],
)
def test_what_was_shown_must_still_hold_after_the_confirmation(bench, change, words):
    def meanwhile():
        change(bench.autopilot.autopilot)
        bench.autopilot.advance(1, lambda: None)

    with pytest.raises(SkyTwinError, match=words):
        bench.fly(operator=Obliging("arm", before_arming=meanwhile))
    assert bench.commanded_nothing


def test_a_policy_that_cannot_start_fails_on_the_ground(bench):
    policy = Scripted(None)
    policy.start = lambda observation, flight: 1 / 0
    with pytest.raises(SkyTwinError, match="ZeroDivisionError"):
        bench.fly(policy=policy)
    assert not bench.record.received()


def test_offboard_is_asked_for_after_a_second_of_setpoints(bench):
    assert bench.fly(offboard_needs_s=1.0)[1].success


def test_a_refusal_to_arm_is_quoted_and_offboard_is_left(bench):
    with pytest.raises(SkyTwinError, match=r"refused to arm: .*Compass 0 uncalibrated"):
        bench.fly(refuse_arming="Preflight Fail: Compass 0 uncalibrated, and a long tail of words")
    assert len(bench.record.commands(ARM)) == 1
    assert bench.record.modes[-1] == "hold"


def test_an_ack_of_a_refused_mode_is_not_believed(bench):
    with pytest.raises(SkyTwinError, match="refused to enter Offboard"):
        bench.fly(offboard_needs_s=1000)
    assert not bench.record.commands(ARM)


def test_height_that_drifts_before_the_confirmation_is_taken_out(bench):
    def drift():
        bench.autopilot.do("jump", ned_m=(0, 0, -1.2))

    bench.fly(operator=Obliging("arm", before_arming=drift), vehicle={"twin_point_m": (0, 0, 0)})
    assert bench.record.states[-1].position_m[2] == pytest.approx(-3, abs=0.1)


def test_it_is_not_armed_once_the_pilot_has_left_offboard(bench, monkeypatch):
    def taken_over(control):
        bench.autopilot.do("takeover")
        return True

    monkeypatch.setattr(Px4Control, "is_ready", property(taken_over))
    with pytest.raises(SkyTwinError, match="in Position"):
        bench.fly()
    assert not bench.record.commands(ARM)
    assert bench.record.modes[-1] == "position"


def test_it_is_not_armed_once_the_flight_is_called_off(bench, monkeypatch):
    monkeypatch.setattr(Px4Control, "is_ready", property(lambda _: bench.vehicle.halt() or True))
    with pytest.raises(SkyTwinError, match="called off"):
        bench.fly()
    assert not bench.record.commands(ARM)
    assert bench.record.modes[-1] == "hold"


def test_an_estimate_that_is_trusted_only_after_home_is_set_is_waited_for(bench):
    _, result = bench.fly(doubts_until_s=5.0)
    assert result.success
