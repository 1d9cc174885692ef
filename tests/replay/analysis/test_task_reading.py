"""Flights read in their task's terms: manoeuvres, causes, places, stories and task_done."""

from dataclasses import replace

import numpy as np
import pytest

from skytwin_replay.analysis.analyse import analyse
from skytwin_replay.analysis.places import Places
from skytwin_replay.analysis.task_reading import read_flight
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.episode.task import Route, Stage
from skytwin_scene.annotations import Outline
from tests.support.flights import faults
from tests.support.flights.cases import episode_of, random_case, with_noise, without_stages
from tests.support.flights.faults import at_steps, rows_of
from tests.support.flights.routes import KINDS, Plan, random_plan, route_of
from tests.support.flights.sketches import (
    FOUNTAIN_M,
    LANDING,
    ORBIT,
    ROAD,
    START_M,
    TOWER_M,
    TOWN,
    Sketch,
)
from tests.support.samples import as_mesh, box

SKETCHES = {
    "a lap left for home": (
        lambda: Sketch(ORBIT, 2).round(TOWER_M, 60).to(5, -40, 70),
        "main_stage_cut",
    ),
    "a road left for a field": (lambda: Sketch(ROAD, 3, 90).to(130, 20, 60), "main_stage_cut"),
    "a road given up for home": (lambda: Sketch(ROAD, 3, 90).to(10, -48, 60), "main_stage_cut"),
    "a second lap": (lambda: Sketch(ORBIT, 2).round(TOWER_M, 720), "overran"),
    "a road flown beyond its end": (
        lambda: Sketch(ROAD, 3).to(215, -50, 60, step_m=1.3).to(215, -50, 80),
        "overran",
    ),
    "a return to the wrong spot": (lambda: Sketch(ORBIT, 4).to(14, -40, 72), "missed_return"),
    "a return that stops half-way": (lambda: Sketch(ORBIT, 5, 22), "missed_return"),
    "a climb that stops half-way": (lambda: Sketch(ROAD, 4, 9), "missed_return"),
    "a stop after an untidy lap": (
        lambda: Sketch(ORBIT, 2).round(TOWER_M, 360, wobble_m=4),
        "skipped_return",
    ),
    "a landing beside the tower": (
        lambda: Sketch(LANDING, 1).to(6, -25, 72, step_m=1.3).to(8, 1, 40, step_m=1.3),
        "missed_goal",
    ),
    "a pass over the tower": (lambda: Sketch(LANDING, 1).to(0, 40, 80), "missed_goal"),
    "a flight to nowhere": (lambda: Sketch(LANDING).to(-70, -110, 85), "flew_away"),
    "an orbit that never comes down": (lambda: Sketch(ORBIT).to(-200, -150, 80), "flew_away"),
    "a landing at the fountain": (
        lambda: Sketch(LANDING).to(72, -22, 60, step_m=1.5).to(71, -21, 40),
        "wrong_target",
    ),
    "a leg towards the fountain": (
        lambda: Sketch(LANDING).to(70, -20, 80, step_m=0.5),
        "wrong_target",
    ),
    "a wobbly lap of the fountain": (
        lambda: Sketch(ORBIT).to(50, -25, 43).round(FOUNTAIN_M, 330, wobble_m=3),
        "wrong_target",
    ),
    "swings in the approach": (
        lambda: Sketch(LANDING, 1, 20).swing(0, -5, 0, times=9),
        "oscillation",
    ),
    "swings across the lap": (lambda: Sketch(ORBIT, 3, 30).swing(6, 0, 0, times=20), "oscillation"),
    "small swings on the road": (
        lambda: Sketch(ROAD, 3, 60).swing(3, 0, 0, times=40),
        "oscillation",
    ),
    "a late start": (
        lambda: Sketch(LANDING).wait(30).to(0, 0, 80).to(*TOWER_M),
        "budget_exhausted",
    ),
    "a slow and low approach": (
        lambda: Sketch(LANDING, 1).to(3, -30, 70, step_m=0.4).to(0, 0, 70, step_m=0.4),
        "budget_exhausted",
    ),
    "a dog-leg to the tower": (
        lambda: Sketch(LANDING).to(12, -25, 85, step_m=2).to(0, 0, 80, step_m=2).to(*TOWER_M),
        "off_reference",
    ),
    "a wobbly lap": (
        lambda: Sketch(ORBIT, 2).round(TOWER_M, 360, wobble_m=4.5).to(*START_M, step_m=2),
        "off_reference",
    ),
    "a lap joined from the side": (
        lambda: Sketch(ORBIT).to(20, 0, 40, step_m=2).round(TOWER_M, 360).to(*START_M, step_m=2),
        "off_reference",
    ),
}


def reading_of(episode):
    return read_flight(episode, episode.task.route, episode.flown, 3.0, TOWN)


def stop_and_go(rows):
    """Five steps on, and five steps still."""
    steps = np.arange(len(rows))
    return at_steps(rows, steps // 10 * 5 + np.minimum(steps % 10, 5))


def test_an_orbit_splits_into_its_manoeuvres():
    motion = reading_of(Sketch(ORBIT, 6).wait(30).episode(len(ORBIT) + 29)).motion
    manoeuvres = sorted(motion.pauses + motion.moves, key=lambda each: each.first)
    kinds = [each.kind for each in manoeuvres]
    assert kinds == ["turn", "climb", "turn", "lap", "turn", "climb", "hover"]
    ends = [each.last for each in manoeuvres[:-1]]
    np.testing.assert_allclose(ends, [stage.last for stage in ORBIT.stages], atol=2)
    lap = manoeuvres[3]
    assert (abs(lap.centre_m), lap.radius_m) == pytest.approx((0, 20), abs=0.2)
    assert np.degrees(lap.swept_rad) == pytest.approx(-360, abs=6)


@pytest.mark.parametrize("name", SKETCHES)
@pytest.mark.parametrize("sigma_m", [0, 0.3])
def test_the_cause_is_what_cost_the_task(name, sigma_m):
    sketch, cause = SKETCHES[name]
    episode = sketch().episode()
    rows = with_noise(rows_of(episode.flown), np.random.default_rng(0), sigma_m)
    analysis = analyse(
        episode_of(episode.task.route, rows, episode.task.kind), None, ScoringConfig(), TOWN
    )
    diagnosis = analysis.diagnosis
    assert diagnosis.cause == cause, diagnosis.summary
    assert (analysis.success, analysis.metrics["task_done"]) == (False, cause == "off_reference")
    assert diagnosis.place == ("fountain" if cause == "wrong_target" else None)
    assert len(diagnosis.story) == len(episode.task.route.stages)


def test_an_early_slip_is_a_finding_and_the_cause_keeps_its_own_step():
    sketch = Sketch(ORBIT, 1).line(np.array([9, -35, 60]), 1.3).line(np.array([0, -20, 40]), 1.3)
    left = len(sketch.round(TOWER_M, 90).rows)
    diagnosis = sketch.to(-30, -40, 70).judged().diagnosis
    assert (diagnosis.cause, diagnosis.stage) == ("main_stage_cut", 3)
    assert diagnosis.step == pytest.approx(left + 15, abs=17)  # It turns on the spot first.
    (slip,) = [each for each in diagnosis.findings if each.kind == "off_reference"]
    assert "9.0 m off the route" in slip.text or "8.9 m off the route" in slip.text
    assert slip.step < ORBIT.stages[1].last


def test_the_story_tells_each_stage_whether_or_not_it_kept_to_the_corridor():
    sketch = Sketch(ORBIT, 1).line(np.array([0, -20, 44])).round(TOWER_M, 60).to(0, -45, 75)
    turn, approach, _, lap, _, home = sketch.judged().diagnosis.story
    assert turn.startswith("Faced the tower by step")
    assert approach.startswith("Reached the lap round the tower at step")
    assert " m above the reference" in approach
    assert lap.startswith("Flew 60° of the lap")
    assert lap.endswith("4.0 m too high, then turned for home.")
    assert home.startswith("Ended 7.1 m from the start.")


def test_the_stages_times_are_those_of_the_story():
    sketch = Sketch(ORBIT).to(51.6, -27.9, 40).face([-3, 7])
    begun_s = 0.2 * (len(sketch.rows) - 1)
    stages = sketch.round(FOUNTAIN_M, 720).judged().progress.stages
    assert [stage.status for stage in stages] == ["failed"] * 4 + ["not_reached"] * 2
    assert stages[3].span_s == pytest.approx((begun_s, 0.2 * (len(ORBIT) - 1)), abs=1)


def test_the_place_is_named_and_located_and_a_spot_with_no_name_is_only_located():
    sketch = Sketch(ORBIT).to(50, -20, 40).round(FOUNTAIN_M, 360)
    named, bare = sketch.judged(), sketch.judged(places=Places())
    assert (named.target, named.diagnosis.place_m) == ("tower", (70, -20, 4))
    assert named.diagnosis.summary == "Circled the fountain, 72.8 m from the tower."
    assert (bare.target, bare.diagnosis.cause, bare.diagnosis.place) == (None, "wrong_target", None)
    assert bare.diagnosis.place_m == pytest.approx(FOUNTAIN_M, abs=0.2)


def test_another_road_is_named():
    roads = (
        Outline("high street", "road", ((0, -50, 0), (200, -50, 0))),
        Outline("mill lane", "road", ((0, -50, 0), (10, 60, 0), (60, 150, 0))),
    )
    sketch = Sketch(ROAD, 2).to(10, 60, 60).to(60, 150, 60)
    analysis = sketch.judged(places=Places(outlines=roads))
    assert (analysis.target, analysis.diagnosis.place) == ("high street", "mill lane")
    assert analysis.diagnosis.summary == "Followed the mill lane instead of the high street."


def test_a_lap_of_a_building_of_another_shape_is_named():
    plan = random_plan("inspection-b", np.random.default_rng(1))
    route, (x_m, y_m, z_m) = route_of(plan), plan.target_m + np.array([150, 0, 0])
    corners_m = [
        (x_m + dx, y_m + dy, z_m) for dx, dy in ((-40, -15), (-40, 15), (40, 15), (40, -15))
    ]
    sketch = Sketch(route)
    for corner_m in [*corners_m, corners_m[0]]:
        sketch.to(*corner_m, step_m=2)
    places = Places(outlines=(Outline("13", "building", tuple(corners_m)),))
    diagnosis = analyse(
        sketch.episode(kind="inspection-b"), None, ScoringConfig(), places
    ).diagnosis
    assert (diagnosis.cause, diagnosis.place) == ("wrong_target", "building 13")


@pytest.mark.parametrize("pace", [0.15, 0.3, 0.6, 0.85])
@pytest.mark.parametrize("route", [LANDING, ORBIT, ROAD], ids=["landing", "orbit", "road"])
def test_a_slow_flight_is_told_its_pace(route, pace):
    rows = at_steps(rows_of(route), np.arange(len(route)) * pace)
    diagnosis = analyse(episode_of(route, rows), None, ScoringConfig()).diagnosis
    if np.ptp(rows[:, :3], axis=0).max() > 3:
        assert diagnosis.cause == "budget_exhausted"
        assert f"slow, at {pace:.2f} times the reference's pace" in diagnosis.summary
    else:
        assert diagnosis.cause == "never_moved"


def test_a_late_flight_is_told_so():
    summary = SKETCHES["a late start"][0]().judged().diagnosis.summary
    assert "late to start, and took 54 steps" in summary
    assert summary.endswith("where the reference takes 24.")


@pytest.mark.parametrize("route", [LANDING, ORBIT, ROAD], ids=["landing", "orbit", "road"])
def test_stopping_and_starting_is_oscillation(route):
    diagnosis = analyse(
        episode_of(route, stop_and_go(rows_of(route))), None, ScoringConfig()
    ).diagnosis
    assert diagnosis.cause == "oscillation"
    assert "kept stopping and starting" in diagnosis.summary


def test_what_nothing_explains_is_unknown():
    sketch = Sketch(ORBIT).to(40, -30, 110).to(45, 10, 120).to(10, 40, 100, step_m=0.3)
    assert sketch.judged().diagnosis.cause == "unknown"


DONE = (faults.faithful, faults.fast, faults.wrong_yaw, faults.wrong_direction)


@pytest.mark.parametrize(
    ("fault", "kind"),
    [(fault, kind) for fault, kinds in faults.CLEAN.items() for kind in kinds],
    ids=lambda value: getattr(value, "__name__", value),
)
def test_task_done_needs_only_the_reference(fault, kind):
    episode = random_case(fault, kind, 3).episode
    done = fault in DONE or (fault is faults.shortcut and kind in ("landing", "traversal"))
    unchecked = None if done and kind == "traversal" else done
    assert analyse(episode, None, ScoringConfig()).metrics["task_done"] is unchecked
    stageless = replace(
        without_stages(episode),
        task=replace(episode.task, route=without_stages(episode).task.route),
    )
    assert analyse(stageless, None, ScoringConfig()).metrics["task_done"] is unchecked


def test_a_region_may_be_swept_across_instead_of_along():
    def sweep(corners):
        shape_m = np.array([(x, y, 0) for x, y in corners], float)
        return route_of(Plan("mapping", START_M, 0.0, START_M - [0, 0, 30], shape_m))

    along = [(x, 32 * k) for k in range(4) for x in ((0, 128), (128, 0))[k % 2]]
    across = [(32 * k, y) for k in range(5) for y in ((0, 96), (96, 0))[k % 2]]
    for passes, done in ((across, True), (across[:6], False)):
        episode = episode_of(sweep(along), rows_of(sweep(passes)), "mapping", "stop")
        analysis = analyse(episode, None, ScoringConfig())
        assert analysis.metrics["task_done"] is done
        assert (analysis.diagnosis.cause == "off_reference") is done


def test_passes_over_another_region_are_named():
    plan = random_plan("mapping", np.random.default_rng(0))
    route, (x_m, y_m, z_m) = route_of(plan), plan.target_m + np.array([400, 0, 0])
    corners_m = [
        (x_m + dx, y_m + 30 * k, z_m) for k in range(3) for dx in ((0, 90), (90, 0))[k % 2]
    ]
    sketch = Sketch(route)
    for corner_m in corners_m:
        sketch.to(*corner_m, step_m=2)
    field = Outline("far field", "region", tuple(corners_m[k] for k in (0, 1, 5, 4)))
    analysis = analyse(
        sketch.episode(kind="mapping"), None, ScoringConfig(), Places(outlines=(field,))
    )
    assert (analysis.diagnosis.cause, analysis.diagnosis.place) == ("wrong_target", "far field")


class TestATraversal:
    BLOCK = as_mesh(box((40, -8, 0), (60, 8, 30)))

    def way(self, side_m, end_m=(100, 0, 10)):
        sketch = Sketch(Route(np.array([[0.0, 0, 10]]), np.zeros(1)))
        return np.array(sketch.to(35, side_m, 10).to(65, side_m, 10).to(*end_m).rows)

    def judged(self, rows, mesh=BLOCK):
        left = self.way(14)
        route = Route(left[:, :3], left[:, 3], (Stage.of("traversal", 1, 0, len(left) - 1),))
        return analyse(episode_of(route, rows, "traversal", "stop"), mesh, ScoringConfig())

    def test_passes_on_the_other_side(self):
        analysis = self.judged(self.way(-14))
        assert (analysis.success, analysis.metrics["task_done"]) == (True, True)
        assert (analysis.diagnosis.cause, analysis.metrics["cspl"]) == ("none", pytest.approx(1))

    def test_is_not_known_to_pass_without_a_mesh(self):
        analysis = self.judged(self.way(-14), None)
        assert (analysis.success, analysis.metrics["task_done"]) == (None, None)

    @pytest.mark.parametrize(
        ("side_m", "end_m", "cause"),
        [(0, (100, 0, 10), "collision"), (-14, (100, -9, 10), "missed_goal")],
    )
    def test_fails_by_touching_or_by_ending_beside_its_goal(self, side_m, end_m, cause):
        analysis = self.judged(self.way(side_m, end_m))
        assert (analysis.success, analysis.metrics["task_done"]) == (False, False)
        assert analysis.diagnosis.cause == cause

    def test_a_story_ends_at_the_contact_that_a_rollout_flew_through(self):
        (line,) = self.judged(self.way(0)).diagnosis.story
        assert line.endswith("It collided at step 42.")
        assert "ended" not in line


@pytest.mark.parametrize("kind", KINDS)
def test_a_flight_that_has_not_ended_has_no_task_done(kind):
    episode = replace(random_case(faults.faithful, kind, 0).episode, ending=None, finished=False)
    assert analyse(episode, None, ScoringConfig()).metrics["task_done"] is None
