"""The search, against outcomes that are known at every value."""

import random

import numpy as np
import pytest

from skytwin_eval.margins.search import grid_of, next_value
from skytwin_replay.episode.faults import FaultNumber
from skytwin_replay.readers.index.trial import VariedRange
from skytwin_replay.runs.margins.gates import MarginGate, check_margins
from skytwin_replay.runs.margins.margin import Margin
from skytwin_replay.runs.margins.outcomes import TriedValue


def delay(mild=0.0, harsh=1.0):
    return VariedRange("link.delay_s", mild, harsh, (), FaultNumber("link delay", "s"))


def search(holds, varied=None, limits=(), trials=8, identical=True):
    """`holds` gives True, False, or None for a flight that broke."""
    varied, flown = varied or delay(), {}

    def tried(value, seen):
        outcome = {(True,): "holds", (False,): "fails", (None,): "unknown"}.get(
            tuple(set(seen)), "mixed"
        )
        text = "Hit the clock tower." if False in seen else "Its worker died."
        counts = {"attempts": len(seen), "flights": len(seen), "held": seen.count(True)}
        return TriedValue(value, outcome, text, identical=identical or len(seen) == 1, **counts)

    while True:
        margin = Margin.of(varied, [tried(*each) for each in flown.items()])
        if (value := next_value(margin, limits, trials)) is None:
            return margin
        flown.setdefault(value, []).append(holds(value))
        assert margin.flights < 40


def test_any_threshold_is_found_to_5_percent_in_eight_flights_from_either_end():
    draw = random.Random(0)
    for _ in range(400):
        low = round(draw.uniform(-5, 5), draw.randrange(3))
        high = low + 10 ** draw.uniform(-2, 3)
        edge, sign = draw.uniform(low, high), draw.choice([1, -1])
        margin = search(lambda v, e=edge, s=sign: s * v < s * e, delay(low, high))
        assert sign * margin.holds_at < sign * edge <= sign * margin.fails_at
        assert abs(margin.fails_at - margin.holds_at) < 0.05 * (high - low)
        assert margin.flights <= 8
        assert (margin.monotonic, margin.repeatable, margin.caveats) == (True, True, [])


def test_the_values_are_round():
    assert grid_of(delay(0, 3)) == [n / 10 for n in range(31)]
    assert np.diff(grid_of(delay(50, 0))).tolist() == [2] * 25


@pytest.mark.parametrize(
    ("holds", "ends", "text"),
    [
        (
            lambda v: v < 0.42,
            (0.4, 0.44),
            "Holds up to 0.4 s of link delay. At 0.44 s it hits the clock tower.",
        ),
        (lambda v: v > 0.42, (0.44, 0.4), "Holds down to 0.44 s of link delay. At 0.4 s it hits"),
        (lambda v: True, (1, None), "Holds at all 7 values that were tried, up from 0 s to 1 s of"),
        (lambda v: False, (None, 0), "Fails at all 7 values that were tried"),
    ],
)
def test_the_line_and_the_two_sides(holds, ends, text):
    margin = search(holds)
    assert ((margin.holds_at, margin.fails_at), margin.flights) == (ends, 8)
    assert margin.text.startswith(text)


@pytest.mark.parametrize(
    ("holds", "ends"),
    [
        (lambda v: not 0.3 < v < 0.7, (0.28, 0.32)),
        (lambda v: v < 0.7 and not 0.18 < v < 0.3, (0.16, 0.2)),
        (lambda v: 0.3 < v < 0.7, (0.68, 0.72)),
    ],
)
def test_an_outcome_that_is_not_monotonic_is_said_to_be(holds, ends):
    margin = search(holds)
    assert (margin.holds_at, margin.fails_at, margin.monotonic) == (*ends, False)
    assert "not monotonic" in margin.text


def test_more_trials_find_a_narrower_gap():
    assert search(lambda v: v != 0.36).fails_at is None
    assert search(lambda v: v != 0.36, trials=30).fails_at == 0.36


def test_flights_that_differ_are_repeated_and_one_failure_counts():
    at_the_edge = iter([True, True, False])
    margin = search(lambda v: next(at_the_edge) if v == 0.4 else v < 0.4, identical=False)
    assert (margin.holds_at, margin.fails_at, margin.repeatable) == (0.36, 0.4, False)
    assert "not repeatable: at 0.4 s it held in 2 of 3 attempts" in margin.text


@pytest.mark.parametrize("holds", [lambda v: None, lambda v: v < 0.3 or None, lambda v: v and None])
def test_an_unknown_outcome_is_neither_side_of_a_margin(holds):
    margin = search(lambda v: None if holds(v) is None else bool(holds(v)))
    assert (margin.holds_at, margin.fails_at) == (None, None)
    assert "Its worker died." in margin.why_unknown
    assert not check_margins([], [margin]).passed


def test_a_search_that_was_stopped_has_no_margin():
    margin = Margin.of(delay(), [TriedValue(0.0, "holds", "")])
    assert (margin.holds_at, margin.fails_at) == (None, None)
    assert "not finished" in margin.text


@pytest.mark.parametrize(
    ("holds", "asked", "passed"),
    [
        (lambda v: v < 0.42, ">=0.41", True),
        (lambda v: v < 0.42, ">=0.43", False),
        (lambda v: v < 0.42, "<=0.2", False),
        (lambda v: v > 0.42, "<=0.43", True),
        (lambda v: v > 0.42, ">=0.9", False),
        (lambda v: 0.3 < v < 0.7, ">=0.5", False),
        (lambda v: True, ">=1", True),
    ],
)
def test_a_gate_is_decided_by_flights_even_between_two_steps(holds, asked, passed):
    gate = MarginGate.parse(f"margin:link.delay_s{asked}")
    assert gate.check(search(holds, limits=[gate.limit])).passed == passed
