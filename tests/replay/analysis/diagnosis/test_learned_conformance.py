"""The flights of six small learned policies, some of them model-labelled."""

from itertools import combinations

import numpy as np
import pytest

import skytwin
from benchmarks.learned.accuracy import LEAST_FAIR, LEAST_NAMED, failures_in, labels_in, unfair
from tests.support.flights.sentences import false_numbers

LANDING = "flights/main/{}/task_0/no_split_as_seen/demo/episode_0004"


@pytest.fixture(scope="module")
def family(data):
    return data / "learned"


@pytest.fixture(scope="module")
def failures(family):
    return failures_in(family)


@pytest.fixture(scope="module")
def episodes(family, failures):
    def read(path):
        folder = family / path
        return skytwin.read_episode(folder, stages=folder.parents[3] / "stage_annotations")

    return {path: read(path) for path in failures}


def test_nearly_every_failure_gets_a_cause_and_most_a_fair_one(family, failures):
    labels = labels_in(family)
    assert np.mean([found.cause != "unknown" for found in failures.values()]) >= LEAST_NAMED
    assert 1 - len(unfair(failures, labels)) / len(labels) >= LEAST_FAIR


def test_every_number_is_true(failures, episodes):
    lies = {path: list(false_numbers(episodes[path], found)) for path, found in failures.items()}
    assert {path: found for path, found in lies.items() if found} == {}


def test_failures_that_stay_within_two_metres_get_one_cause(failures, episodes):
    def are_close(first, second):
        flown_m, other_m = first.flown.positions_m, second.flown.positions_m
        alike = first.task.instruction == second.task.instruction and len(flown_m) == len(other_m)
        return alike and np.linalg.norm(flown_m - other_m, axis=1).max() <= 2

    pairs = [pair for pair in combinations(failures, 2) if are_close(*map(episodes.get, pair))]
    assert len(pairs) > 10
    assert [(a, b) for a, b in pairs if failures[a].cause != failures[b].cause] == []


def test_the_place_that_a_policy_went_to_is_named(failures):
    orbit = failures["flights/main/swapnames/task_hl/no_split_as_seen/demo/episode_0001"]
    landings = [failures[LANDING.format(policy)] for policy in ("full", "bgr")]
    assert [found.place for found in (orbit, *landings)] == ["fountain", *["office tower"] * 2]
