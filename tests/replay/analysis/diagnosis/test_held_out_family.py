"""The flights of a recurrent policy, model-labelled once the rules had been written."""

import numpy as np
import pytest

import skytwin
from benchmarks.learned.accuracy import (
    HERE,
    LEAST_FAIR,
    LEAST_NAMED,
    failures_in,
    labels_in,
    unfair,
)
from tests.support.flights.sentences import false_numbers


@pytest.fixture(scope="module")
def failures():
    return failures_in(HERE)


def test_nearly_every_failure_gets_a_cause_and_most_a_fair_one(failures):
    labels = labels_in(HERE)
    assert np.mean([found.cause != "unknown" for found in failures.values()]) >= LEAST_NAMED
    assert 1 - len(unfair(failures, labels)) / len(labels) >= LEAST_FAIR


def test_every_number_is_true(failures):
    def lies(path, found):
        episode = skytwin.read_episode(
            HERE / path, stages=(HERE / path).parents[3] / "stage_annotations"
        )
        return list(false_numbers(episode, found))

    assert [lie for path, found in failures.items() for lie in lies(path, found)] == []
