import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skytwin_core.geometry.polyline import distances_m, first_reached, resample
from skytwin_replay.analysis.metrics import route as route_scores
from skytwin_replay.analysis.metrics.dtw import dtw, soft_dtw
from skytwin_replay.analysis.metrics.huge_bench_official import official_scores
from skytwin_replay.episode.episode import RolloutRows
from skytwin_replay.episode.scene_resolver import SceneResolver
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.episode.task import Route
from skytwin_replay.readers.base import LoadOptions
from skytwin_replay.runs.run import load_run
from tests.support.plain_dtw import plain_dtw, plain_soft_dtw
from tests.support.samples import as_mesh, landing_rows, veering_rows, yard

OFFICIAL = ("tcr@1", "tcr@2", "tcr@5", "avg_tcr", "ndtw", "nsp", "sr", "cr", "spl", "cspl")
sizes = st.integers(1, 40)


def line(*points):
    return np.array(points, dtype=float)


def route(points):
    return Route(points, np.zeros(len(points)))


@given(st.integers(0, 10_000), sizes, sizes, st.sampled_from([0.01, 1, 30, 1e5]))
def test_both_warpings_match_the_textbook(seed, n, m, scale):
    rng = np.random.default_rng(seed)
    first, second = (rng.uniform(-np.pi, np.pi, (k, 4)) * [scale, scale, scale, 1] for k in (n, m))
    plain = plain_soft_dtw(first.tolist(), second.tolist(), 0.1, 0.5)
    assert soft_dtw(first, second, 0.1, 0.5) == pytest.approx(plain, rel=1e-10, abs=1e-9)
    assert dtw(first[:, :3], second[:, :3]) == pytest.approx(plain_dtw(first[:, :3], second[:, :3]))


@given(st.integers(0, 10_000), st.integers(1, 90), st.integers(1, 90), st.floats(0, 2))
def test_cells_far_from_the_best_path_are_left_out_at_no_loss(seed, n, m, pace):
    rng = np.random.default_rng(seed)
    walk = np.cumsum(rng.normal(1, 3, (180, 4)) * [1, 1, 1, 0], axis=0)
    first = walk[(np.arange(n) * pace).astype(int)] + rng.normal(0, 1, 4) * [5, 5, 5, 0.3]
    second = walk[:m]
    plain = plain_soft_dtw(first.tolist(), second.tolist(), 0.1, 0.5)
    assert soft_dtw(first, second, 0.1, 0.5) == pytest.approx(plain, rel=1e-10, abs=1e-9)
    assert dtw(first[:, :3], second[:, :3]) == pytest.approx(plain_dtw(first[:, :3], second[:, :3]))


def test_the_official_scores_of_a_worked_example():
    reference = line((0, 0, 0, 0), (1, 0, 0, 0), (2, 0, 0, 0))
    predicted = line((0, 0, 0, 0), (1, 2, 0, 0.5), (2, 3, 0, 1))
    scores = official_scores(RolloutRows(reference, predicted), None)
    expected = {"tcr@1": 2 / 3, "tcr@2": 1, "ndtw": 0.5807356, "nsp": 1, "spl": 2 / 3.6502815}
    assert {key: scores[key] for key in expected} == pytest.approx(expected)
    assert scores["cr"] is scores["cspl"] is None


def test_the_official_scores_keep_their_faults():
    loop = line((0, 0, 9, 0), (30, 0, 9, 0), (30, -30, 9, 0), (0, 0, 9, 0))
    assert official_scores(RolloutRows(loop, loop), None)["nsp"] == 0
    assert official_scores(RolloutRows(loop, loop[[0, 0, 0, 0]]), as_mesh(yard()))["cspl"] == 1

    broken = landing_rows()
    broken[30:] = np.nan
    scores = official_scores(RolloutRows(landing_rows(), broken), as_mesh(yard()))
    assert [scores[key] for key in ("avg_tcr", "sr", "cr", "ndtw", "nsp")] == [0, 0, 0, None, None]


def test_the_official_collision_is_a_crossing():
    assert official_scores(RolloutRows(landing_rows(), veering_rows()), as_mesh(yard()))["cr"] == 1


@pytest.mark.parametrize(
    ("folder", "answers"), [("rollouts", "expected"), ("rollouts_overall", "expected_overall")]
)
def test_the_official_scores_are_the_released_scorers(data, folder, answers):
    root = data / "huge-bench"
    options = LoadOptions(SceneResolver(folder=root / "data_3d"), root / "stage_annotations")
    run = load_run([root / folder], options)
    ours = {f"{result.path}/traj_gt_pred_xyzk.npz": result for result in run.results}
    expected = json.loads((root / f"{answers}.json").read_text())["episodes"]
    assert len(ours) == len(expected)
    for episode in expected:
        result = ours[str(root / episode["path"])]
        assert result.official == pytest.approx({key: episode[key] for key in OFFICIAL}, abs=1e-6)
        assert result.task
        assert result.stages


def test_tcr_measures_to_the_polyline_not_to_its_points():
    reference = route(np.linspace((0, 0, 0), (20, 0, 0), 21))
    scores = route_scores.coverage(reference, line((0, 1.5, 0), (10, 1.5, 0)), ScoringConfig())
    # Past x = 10, the flight's end is within 2 m up to x = 11.3, and within 5 m up to 14.8.
    assert scores == pytest.approx({1: 0, 2: 12 / 21, 5: 15 / 21})


@pytest.mark.parametrize("samples", [2, 7, 500])
def test_ndtw_of_a_parallel_line_follows_the_formula_at_any_sampling(samples):
    reference = route(np.linspace((0, 0, 0), (40, 0, 0), 41))
    flown = np.linspace((0, 0, 1.5), (40, 0, 1.5), samples)
    assert route_scores.ndtw(reference, flown, ScoringConfig()) == pytest.approx(math.exp(-1.5 / 3))


def test_ndtw_of_a_runaway_is_unknown_rather_than_endless():
    runaway = line(*[(0, 0, 0), (9e6, 0, 0)] * 20)
    assert route_scores.ndtw(route(line((0, 0, 0), (9, 0, 0))), runaway, ScoringConfig()) is None


@given(st.integers(0, 10_000), sizes)
def test_distances_to_a_polyline_match_dense_sampling(seed, n):
    rng = np.random.default_rng(seed)
    points, polyline = rng.normal(0, 3, (9, 3)), rng.normal(0, 3, (n, 3))
    dense = np.linalg.norm(points[:, None] - resample(polyline, 0.005), axis=2).min(axis=1)
    assert distances_m(points, polyline) == pytest.approx(dense, abs=0.005)


@given(st.integers(0, 10_000), st.floats(0, 10))
def test_a_limit_changes_only_the_distances_beyond_it(seed, within_m):
    points, polyline = np.cumsum(np.random.default_rng(seed).normal(0, 2, (2, 150, 3)), axis=1)
    exact, limited = distances_m(points, polyline), distances_m(points, polyline, within_m)
    assert np.minimum(limited, within_m) == pytest.approx(np.minimum(exact, within_m))


def test_a_point_is_first_reached_by_the_leg_that_passes_it():
    flown = line((0, 0, 0), (10, 0, 0), (10, 10, 0), (0, 0, 0))
    points = line((0, 0, 0), (5, 0.5, 0), (5, 5, 0), (50, 0, 0))
    assert first_reached(points, flown, 1).tolist() == [0, 1, 3, np.inf]
