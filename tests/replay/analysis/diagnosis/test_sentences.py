"""Every number in a route's verdict, findings and story can be recomputed from the tracks."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skytwin_replay.analysis.analyse import analyse
from skytwin_replay.analysis.time_series import traces
from skytwin_replay.episode.scoring_config import ScoringConfig
from tests.replay.analysis.test_task_reading import SKETCHES
from tests.support.flights import faults
from tests.support.flights.cases import diagnosis_of, episode_of, random_case
from tests.support.flights.faults import rows_of
from tests.support.flights.sentences import false_numbers
from tests.support.flights.sketches import LANDING, ORBIT, TOWER_M, Sketch
from tests.support.samples import as_mesh, box

PAIRS = [(fault, kind) for fault, kinds in faults.FAULTS.items() for kind in kinds]


@settings(max_examples=150)
@given(st.sampled_from(PAIRS), st.integers(0, 10**4))
def test_the_numbers_of_any_scripted_fault_are_true(pair, seed):
    episode = random_case(*pair, seed).episode
    assert list(false_numbers(episode, diagnosis_of(episode))) == []


@pytest.mark.parametrize("name", SKETCHES)
def test_the_numbers_of_each_sketch_are_true(name):
    sketch = SKETCHES[name][0]()
    assert list(false_numbers(sketch.episode(), sketch.judged().diagnosis)) == []


@pytest.mark.parametrize(
    "lie", ["Ended 3.0 m from the start.", "Flew 200° of the lap.", "Made 7 attempts."]
)
def test_a_false_or_unheard_of_number_is_caught(lie):
    sketch = Sketch(ORBIT, 2).round(TOWER_M, 60).to(5, -40, 70)
    diagnosis = replace(sketch.judged().diagnosis, summary=lie)
    assert len(list(false_numbers(sketch.episode(), diagnosis))) == 1


def test_the_distance_at_a_contact_is_dated_then_and_is_the_traces():
    episode = Sketch(LANDING, 1, 10).to(30, -30, 80).episode()
    analysis = analyse(episode, as_mesh(box((2.5, -60, 0), (40, 0, 90))), ScoringConfig())
    (finding,) = [each for each in analysis.diagnosis.findings if "at contact" in each.text]
    trace = traces(episode, analysis, ScoringConfig())["error"]
    assert finding.t_s == analysis.sweep.contact.t_s
    assert finding.text.startswith(f"Was {np.interp(finding.t_s, trace.t_s, trace.values):.1f} m")


def test_a_stage_that_is_stopped_in_is_followed_as_far_as_it_was_flown():
    rows = rows_of(LANDING)[: LANDING.stages[0].last + 31]
    stage = analyse(
        episode_of(LANDING, rows, ending="stop"), None, ScoringConfig()
    ).progress.stages[1]
    assert stage.reason == "Followed only 60 % of it within 3 m."


def test_a_turn_that_is_finished_on_the_move_is_not_said_to_end_off_its_heading():
    rows = rows_of(LANDING)
    rows[:, 0] -= np.interp(np.arange(len(rows)), [0, 8, 18, 40], [0, 6, 6, 0])
    turn = analyse(episode_of(LANDING, rows), None, ScoringConfig()).progress.stages[0]
    assert turn.reason == "Faced the right way only once it was 6.0 m from its place."
