"""Searches that end at another object, or that go round in circles."""

from dataclasses import replace

import numpy as np
import pytest

from skytwin_replay.analysis.diagnosis.search.circling import circlings_of
from skytwin_replay.analysis.places import Places
from skytwin_replay.episode.mcap.export import write_episode
from skytwin_replay.episode.mcap.reader import read_recording
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.episode.trajectory import Trajectory
from skytwin_replay.readers.base import LoadOptions
from skytwin_replay.runs.run import load_run
from skytwin_scene.annotations import Landmark
from tests.support.files import aerialdojo
from tests.support.flights.searches import diagnosed, found, search, track_of

TO_THE_SHED = "<" * 6 + "F" * 19
LAP = "F<" * 24


def test_a_stop_at_another_object_names_it():
    diagnosis = diagnosed(search(TO_THE_SHED))
    assert (diagnosis.cause, diagnosis.step) == ("wrong_target", 6)
    assert (diagnosis.place, diagnosis.place_m) == ("shed", (0, 20, 2))
    assert diagnosis.summary == (
        "Made for the shed from step 6, and stopped at step 25, 1.4 m from it and 26.9 m from the "
        "goal; the goal was seen and left."
    )


def test_waiting_at_another_object_until_the_steps_run_out_names_it():
    assert diagnosed(search(TO_THE_SHED + "_" * 20, "budget")).cause == "wrong_target"


def test_passing_the_goal_stays_the_cause_of_a_later_stop_at_another_object():
    diagnosis = diagnosed(search("F" * 17 + "B" * 17 + TO_THE_SHED))
    assert (diagnosis.cause, diagnosis.place) == ("passed_without_stopping", "shed")


@pytest.mark.parametrize(
    "episode",
    [
        pytest.param(search("<" * 6 + "F" * 15), id="stops short of it"),
        pytest.param(search("U" * 8 + TO_THE_SHED), id="stops high above it"),
        pytest.param(search(TO_THE_SHED + "FFFF"), id="has flown past it"),
        pytest.param(search(TO_THE_SHED, "budget"), id="runs out of steps there by chance"),
        pytest.param(search(TO_THE_SHED, "link_lost"), id="is cut short there"),
        pytest.param(search("FFFF", start_m=(-3, 20, 3)), id="began there"),
        pytest.param(search("U" + "F" * 22), id="is at the far side of the goal's own object"),
    ],
)
def test_an_object_that_only_happens_to_be_near_is_not_named(episode):
    diagnosis = diagnosed(episode)
    assert diagnosis.place is None
    assert diagnosis.cause != "wrong_target"


def test_a_second_name_for_the_goals_own_object_is_not_named():
    places = Places((Landmark("wagon", (22, 0, 2)),), (Landmark("cart", (20, 0, 2)),))
    assert diagnosed(search("F" * 23), places=places).place is None


def test_aerialdojos_other_tasks_name_objects(tmp_path):
    rows = [
        aerialdojo.task_row(0),
        aerialdojo.task_row(1, goal=(0, 12, -5)) | {"goal_true_name": "blue barrel"},
        aerialdojo.task_row(2, goal=(0, -12, -5)),  # The red cart has a second anchor.
    ]
    tasks = aerialdojo.write_partition(tmp_path / "data", rows)
    for letter, place in (("R", "blue barrel"), ("L", None)):
        console = aerialdojo.evaluate(0, rows[0], letter * 11 + ".")
        folder = aerialdojo.write_run(tmp_path / letter, [console])
        run = load_run([folder], LoadOptions(tasks=tasks, rules=ScoringConfig()))
        assert run.results[0].diagnosis.place == place
        write_episode(folder / "kept.mcap", run.replay(0).episode)
        assert diagnosed(read_recording(folder / "kept.mcap"), None).place == place


@pytest.mark.parametrize(
    ("letters", "said"),
    [
        (LAP * 3, "Went round in circles 3 times from step 4 to step 147"),
        ("FFFFLLLLBBBBRRRR" * 4, "Went round in circles 4 times from step 4 to step 68"),
        ("LR" * 20, "Went to and fro 20 times from step 4 to step 44"),
        ("LLLLRRRR" * 5, "Went to and fro 5 times from step 4 to step 44"),
        ("UD" * 6, "Went to and fro 6 times from step 4 to step 16"),
        ("<>" * 20, "Turned left and right on the spot 20 times from step 4 to step 44"),
    ],
    ids=lambda text: text[:12],
)
def test_circling_that_uses_up_the_steps_is_the_cause_and_otherwise_a_finding(letters, said):
    start = {"start_m": (-30, -30, 5)}
    spent = diagnosed(search("UUUU" + letters, "budget", **start))
    assert (spent.cause, spent.step) == ("oscillation", 4)
    assert spent.summary.startswith(said)
    assert "oscillation" not in found(spent)
    stopped = diagnosed(search("UUUU" + letters, **start))
    assert (stopped.cause, found(stopped)["oscillation"]) == ("stopped_too_far", 4)
    assert stopped.story[2] == f"{said}."
    late = diagnosed(search("UUUU" + letters + "B" * 200, "budget", **start))
    assert (late.cause, found(late)["oscillation"]) == ("budget_exhausted", 4)


def test_spinning_until_the_steps_run_out_is_said():
    diagnosis = diagnosed(search("FFFF" + ">" * 86, "budget"))
    assert (diagnosis.cause, found(diagnosis)["oscillation"]) == ("budget_exhausted", 4)
    assert diagnosis.summary.startswith("Spun round on the spot 3 times from step 4 to step 90")


@pytest.mark.parametrize(
    "letters",
    [
        pytest.param("<" * 30 + "F" * 9, id="a look around"),
        pytest.param("<" * 6 + ">" * 12 + "<" * 6, id="a look to each side"),
        pytest.param(("<" * 24 + "F" * 5) * 4, id="a look around at each of several places"),
        pytest.param(LAP, id="one lap"),
        pytest.param("F<F>" * 30, id="a zigzag"),
        pytest.param(("F" * 12 + "LLLL" + "B" * 12 + "LLLL") * 4, id="a sweep"),
        pytest.param("_" * 50, id="a hover"),
        pytest.param("", id="no steps"),
    ],
)
def test_looking_is_not_circling(letters):
    assert circlings_of(track_of(letters)) == ()


@pytest.mark.parametrize("seed", range(30))
def test_laps_are_counted_at_any_size_and_pace_after_a_climb_and_in_a_drift(seed):
    random = np.random.default_rng(seed)
    laps, radius_m, steps = random.integers(2, 8), random.uniform(2, 10), random.uniform(12, 60)
    angles_rad = np.arange(0, (laps + 0.4) * steps) * 2 * np.pi / steps
    drift_m = angles_rad * radius_m * random.uniform(0, 0.01)
    circle_m = radius_m * np.column_stack([np.cos(angles_rad), np.sin(angles_rad), 0 * drift_m])
    circle_m[:, 0] += drift_m
    climb_m = circle_m[0] - np.outer(np.arange(8, 0, -1), (0, 0, 1))
    path_m = np.vstack([climb_m, circle_m + random.normal(0, 0.03, circle_m.shape)])
    (circling,) = circlings_of(
        Trajectory.level(np.arange(len(path_m)), path_m, np.zeros(len(path_m)))
    )
    assert (circling.motion, circling.times) == ("circles", laps)


def test_a_flight_with_no_steps_gives_times():
    episode = replace(search("UUUU" + "LR" * 5), step_t_s=None)
    assert "Went to and fro 5 times from 0.8 s to 2.8 s." in diagnosed(episode).story
