"""Tests of a MAVSDK program, for `pytest`. SKYTWIN_PX4 must name your PX4 checkout or build."""

from mavsdk_route import fly

SOUTH_OF_THE_TOWER = (-14, 40)


def test_it_flies_its_route_and_lands(skytwin_sim):
    sim = skytwin_sim("demo", start=SOUTH_OF_THE_TOWER, speed=3)
    fly(sim.address, [(0, -8), (8, -8)])
    result = sim.result()
    assert result.success, result.diagnosis.summary
    assert result.metrics["landed"]
