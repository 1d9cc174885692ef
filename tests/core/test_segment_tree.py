"""Long flights are measured through a tree. Measuring every pair must give the same answers."""

import math

import numpy as np
import pytest

from skytwin_core.geometry import segment_tree
from skytwin_core.geometry.polyline import arc_lengths_m, distances_m, first_reached
from skytwin_replay.analysis.following import checkpoints, followed
from skytwin_replay.analysis.metrics.huge_bench_official import official_scores
from skytwin_replay.episode.episode import RolloutRows


def flight(shape, count):
    generator, s = np.random.default_rng(count), np.linspace(0, 1, count)
    yaw_rad = 40 * s
    positions_m = {
        "laps": np.c_[20 * np.cos(yaw_rad), 20 * np.sin(yaw_rad), 9 * s],
        "wander": np.cumsum(generator.normal(0, 0.7, (count, 3)), axis=0),
        "still": np.zeros((count, 3)),
        "leaps": generator.uniform(-30, 30, (count, 3)),
    }[shape]
    return np.c_[positions_m, yaw_rad]


def both_ways(monkeypatch, measure):
    answers = []
    for rows in (0, math.inf):
        monkeypatch.setattr(segment_tree, "_LONG_ROWS", rows)
        answers.append(measure())
    return answers


@pytest.mark.parametrize("count", [1, 7, 8, 129, 700])
@pytest.mark.parametrize("shape", ["laps", "wander", "still", "leaps"])
def test_the_tree_agrees_with_every_pair(monkeypatch, shape, count):
    line = flight(shape, count)
    points = flight(shape, 450) + np.random.default_rng(1).normal(0, 1, (450, 4))
    line_m, points_m = line[:, :3], points[:, :3]
    ours, exact = both_ways(monkeypatch, lambda: distances_m(points_m, line_m))
    assert ours == pytest.approx(exact, abs=1e-9)
    for near in both_ways(monkeypatch, lambda: distances_m(points_m, line_m, 1.5)):
        assert np.minimum(near, 1.5) == pytest.approx(np.minimum(exact, 1.5), abs=1e-9)
    assert np.array_equal(*both_ways(monkeypatch, lambda: first_reached(points_m, line_m, 2)))
    marks = checkpoints(line, arc_lengths_m(line_m), 1.0)
    assert np.array_equal(*both_ways(monkeypatch, lambda: followed(*marks, points, 3.0, 1.0)))


def test_the_middle_of_an_orbit_is_its_radius_away():
    line_m = flight("laps", 40_000)[:, :3] * [1, 1, 0]
    heights_m = np.linspace(0, 15, 3001)
    gaps_m = distances_m(heights_m[:, None] * [0, 0, 1], line_m)
    assert gaps_m == pytest.approx(np.hypot(20, heights_m), abs=1e-4)


@pytest.mark.parametrize("offset_m", [1.0, 2.0, 5.0, 3.3, np.nan])
def test_official_scores_are_the_same_even_at_a_threshold(monkeypatch, offset_m):
    reference = flight("leaps", 300) * [10, 10, 10, 0.01]
    rows = RolloutRows(reference, reference + offset_m * np.array([0.6, 0.8, 0, 0]))
    ours, exact = both_ways(monkeypatch, lambda: official_scores(rows, None))
    assert ours == exact
