"""Flights that resemble one cause and have another."""

import numpy as np
import pytest

from skytwin_replay.analysis.analyse import analyse
from skytwin_replay.analysis.places import Places
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.episode.task import Route
from skytwin_scene.annotations import Landmark, Outline
from tests.support.flights.cases import episode_of
from tests.support.flights.faults import at_steps, rows_of
from tests.support.flights.routes import Plan, random_route, route_of
from tests.support.flights.sketches import LANDING, ORBIT, ROAD, START_M, TOWER_M, Sketch


def test_a_second_lap_fails_a_flight_that_then_comes_home():
    sketch = Sketch(ORBIT, 3).round(TOWER_M, 720).to(*START_M)
    analysis = sketch.judged(len(sketch.rows))
    assert (analysis.success, analysis.metrics["task_done"]) == (False, False)
    assert analysis.diagnosis.cause == "overran"


@pytest.mark.parametrize("degrees", [70, 180, 250])
def test_a_lap_that_is_left_for_home_fails_in_the_lap(degrees):
    sketch = Sketch(ORBIT, 3).round(TOWER_M, degrees).line(START_M)
    diagnosis = sketch.judged().diagnosis
    assert (diagnosis.cause, ORBIT.stages[diagnosis.stage].main) == ("shortcut", True)


@pytest.mark.parametrize("seed", range(3))
def test_a_slow_copy_of_a_route_that_stops_to_turn_is_no_oscillation(seed):
    route = random_route("inspection-b", seed)
    rows = at_steps(rows_of(route), np.arange(len(route)) * 0.5)
    diagnosis = analyse(episode_of(route, rows, "inspection-b"), None, ScoringConfig()).diagnosis
    assert diagnosis.cause == "budget_exhausted"


def test_a_stop_on_the_route_is_no_visit_to_the_place_beneath_it():
    places = Places((Landmark("tower", (0, 0, 30)), Landmark("well", (1, -25, 0))))
    diagnosis = Sketch(LANDING, 1, 25).judged(places=places).diagnosis
    assert (diagnosis.cause, diagnosis.place) == ("early_stop", None)


def test_the_way_to_another_road_is_not_the_road_that_was_followed():
    roads = (
        Outline("high street", "road", ((0, -50, 0), (200, -50, 0))),
        Outline("long avenue", "road", ((0, -50, 0), (0, 150, 0))),
        Outline("mill lane", "road", ((0, 150, 0), (-80, 150, 0))),
    )
    sketch = Sketch(ROAD).to(0, 150, 80, step_m=2).to(0, 150, 60).to(-80, 150, 60)
    assert sketch.judged(places=Places(outlines=roads)).diagnosis.place == "mill lane"


@pytest.mark.parametrize(("passes_m", "place"), [(25, "pond"), (110, "park")])
def test_of_nested_regions_the_one_that_was_swept_is_named(passes_m, place):
    def square(name, half_m):
        corners = ((-1, -1), (1, -1), (1, 1), (-1, 1))
        return Outline(name, "region", tuple((400 + x * half_m, y * half_m, 0) for x, y in corners))

    def zigzag(half_m):
        sides = np.arange(-half_m, half_m + 1, 25)
        return [(x * half_m, y) for k, y in enumerate(sides) for x in ((-1, 1), (1, -1))[k % 2]]

    shape_m = np.array([(x + 40, y + 40, 0) for x, y in zigzag(40)], float)
    route = route_of(Plan("mapping", START_M, 0.0, START_M - [0, 0, 30], shape_m))
    sketch = Sketch(route).to(400 - passes_m, -passes_m, 80, step_m=3)
    for x_m, y_m in zigzag(passes_m):
        sketch.to(400 + x_m, y_m, 50, step_m=2)
    episode = episode_of(route, np.array(sketch.rows), "mapping", "stop")
    places = Places(outlines=(square("park", 120), square("pond", 30)))
    assert analyse(episode, None, ScoringConfig(), places).diagnosis.place == place


@pytest.mark.parametrize(("pace", "cause"), [(1, "none"), (0.5, "budget_exhausted")])
def test_a_route_that_only_climbs_is_its_own_main_stage(pace, cause):
    route = Route(np.arange(10.0, 51.0)[:, None] * [0, 0, 1], np.zeros(41))
    rows = at_steps(rows_of(route), np.arange(41) * pace)
    diagnosis = analyse(episode_of(route, rows), None, ScoringConfig()).diagnosis
    assert (diagnosis.cause, len(diagnosis.story)) == (cause, 1)


def test_a_traversal_that_stops_before_its_obstacle_has_stopped_early():
    start = Route(np.array([[0.0, 0, 10]]), np.zeros(1))
    way = np.array(Sketch(start).to(45, 12, 10).to(100, 0, 10).rows)
    rows = np.array(Sketch(start).to(38, 0, 10).rows)
    episode = episode_of(Route(way[:, :3], way[:, 3]), rows, "traversal", "stop")
    places = Places((Landmark("tower", (45, 0, 30)),))
    diagnosis = analyse(episode, None, ScoringConfig(), places).diagnosis
    assert (diagnosis.cause, diagnosis.place) == ("early_stop", None)
