"""A real aircraft's flight when all is well: its placement, what is sent, and how it ends."""

import math

import numpy as np
import pytest

from skytwin import Stop, Velocity, Waypoint
from tests.hil.vehicles.aircraft import Obliging, texts
from tests.hil.vehicles.px4.bench import LONG, place_of
from tests.support.scenes.yard import WALL_X_M, playing, route_task


def test_a_flight_passes_and_ends_in_a_hold_with_nothing_changed(bench):
    episode, result = bench.fly()
    assert result.success
    assert result.metrics["avg_tcr"] == 1
    assert bench.record.modes == ["hold", "offboard", "hold"]
    assert texts(episode, "mode") == ["Hold", "Offboard", "Hold"]
    assert bench.record.states[-1].airborne
    assert bench.operator.asked == ["arm", "land"]
    assert not bench.record.received("PARAM_SET", "SET_GPS_GLOBAL_ORIGIN", "SYSTEM_TIME")
    assert episode.true is None
    assert episode.estimated.positions_m[0, 2] < 1 < episode.flown.positions_m[:, 2].min()
    assert episode.settings["deterministic"] is False


def test_it_lands_only_when_asked_to(bench):
    episode, result = bench.fly(operator=Obliging("arm", "land"))
    assert not bench.record.states[-1].airborne
    assert texts(episode, "mode")[-1] == "Land"
    assert episode.estimated.positions_m[-1, 2] < 0.5
    assert result.success


def test_the_wire_is_north_east_down_with_yaw_from_north(bench):
    actions = [Waypoint((1, 2, 3), 0.0), Waypoint((1, 2, 3), math.pi / 2), Stop()]
    task = route_task([(1, 2, 3)] * 4, 0.0)
    bench.fly(task, playing(actions), vehicle={"twin_point_m": (0, 0, 0), "pacing": "settle"})
    there = [one.message for one in bench.setpoints if one.message.type_mask == 2552]
    there = [m for m in there if (m.x, m.y, m.z) == pytest.approx((2, 1, -3), abs=1e-3)]
    assert {message.coordinate_frame for message in there} == {1}
    assert there[0].yaw == pytest.approx(math.pi / 2)
    assert there[-1].yaw == pytest.approx(0, abs=1e-6)


def test_feed_forward_is_north_east_down_too(bench):
    bench.fly(LONG, playing([Velocity((2, 0, 0.5), 0.5)] * 10 + [Stop()]))
    fastest = max((one.message for one in bench.setpoints), key=lambda message: message.vy)
    assert fastest.type_mask == 0
    rates = fastest.vx, fastest.vy, fastest.vz, fastest.yaw_rate
    assert rates == pytest.approx((0, 2, -0.5, -0.5), abs=1e-3)


def test_a_virtual_twin_can_be_turned_to_the_aircrafts_nose(bench):
    vehicle = {"twin_point_m": (0, 0, 0), "twin_yaw_deg": 0}
    _, result = bench.fly(vehicle=vehicle, heading_deg=180, stands_at_m=(30, -12, 1))
    assert result.success
    assert bench.record.states[-1].position_m == pytest.approx((-4, 4, -3), abs=0.3)


def test_on_site_gps_places_it_and_the_mesh_fixes_its_height(bench):
    options = {"place": place_of((-20, -15, 3)), "stands_at_m": (5, 5, -1)}
    episode, result = bench.fly(vehicle={"placement": "site"}, **options)
    assert result.success
    assert episode.estimated.positions_m[0] == pytest.approx((-20, -15, 0.2), abs=0.1)
    # Grid north is 1.1° from true north here, which is half a metre over this distance.
    north_m, east_m, _ = bench.record.states[-1].position_m
    assert math.degrees(math.atan2(east_m, north_m) - math.atan2(24, 19)) == pytest.approx(
        -1.1, abs=0.4
    )


def test_on_site_the_transit_goes_over_a_wall(bench):
    episode, result = bench.fly(vehicle={"placement": "site"}, place=place_of((25, 0, 0)))
    assert result.success
    over = np.abs(episode.estimated.positions_m[:, 0] - WALL_X_M - 0.5) < 1
    assert episode.estimated.positions_m[over, 2].min() > 12.9


def test_another_device_is_not_taken_for_the_vehicle(bench):
    episode, result = bench.fly(foreign_heartbeat=True, noise=0.02)
    assert result.success
    assert {one.message.target_system for one in bench.setpoints} == {1}
    assert texts(episode, "mode") == ["Hold", "Offboard", "Hold"]
