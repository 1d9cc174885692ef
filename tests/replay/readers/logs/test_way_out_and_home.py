"""A log that is scored against a reference is checked for collisions from take-off to landing."""

import numpy as np
import pytest

import skytwin
from tests.support.scenes.yard import WALL_X_M, write_yard

ROUTE = [(0, -20, 5), (0, 20, 5)]
OUT, HOME = [(10, -30, 0), (10, -30, 5)], [(10, 30, 5), (10, 30, 0)]
SPEED_M_S, BODY_M = 2.0, 0.5


@pytest.fixture
def score(tmp_path):
    """Fly through corners at a steady speed, stand still, and score that against ROUTE."""
    yard = write_yard(tmp_path / "yard").source
    np.savetxt(tmp_path / "plan.csv", ROUTE, delimiter=",", header="x,y,z")

    def scored(corners_m):
        at_s = np.append(0, np.linalg.norm(np.diff(corners_m, axis=0), axis=1).cumsum()) / SPEED_M_S
        t_s = np.arange(0, at_s[-1] + 2, 0.1)
        rows = [t_s, *(np.interp(t_s, at_s, axis) for axis in np.transpose(corners_m))]
        np.savetxt(tmp_path / "log.csv", np.transpose(rows), delimiter=",", header="time_s,x,y,z")
        return skytwin.score(tmp_path / "log.csv", scene=yard, reference=tmp_path / "plan.csv")[0]

    return scored


def test_an_ordinary_take_off_and_landing_are_no_collision(score):
    result = score([*OUT, *ROUTE, *HOME])
    assert (result.success, result.metrics["collision"]) == (True, False)
    assert result.metrics["min_clearance_m"] == pytest.approx(5, abs=0.01)


def test_a_crash_on_the_way_home_counts_and_leaves_the_route_scores(score):
    clean = score([*OUT, *ROUTE, *HOME])
    result = score([*OUT, *ROUTE, (10, 20, 5), (10, 0, 5), (WALL_X_M, 0, 5)])
    assert (result.success, result.diagnosis.cause) == (False, "collision")
    assert [result.metrics[name] for name in ("collision", "task_done", "cspl")] == [True, False, 0]
    assert result.metrics["min_clearance_m"] < BODY_M
    hit_s = (5 + 200**0.5 + 40 + 10 + 20 + 10 - BODY_M) / SPEED_M_S
    assert f"at {hit_s:.1f} s" in result.diagnosis.summary
    for name in ("avg_tcr", "ndtw", "ntp"):
        assert result.metrics[name] == pytest.approx(clean.metrics[name], abs=0.01)


def test_a_collision_on_the_way_out_counts(score):
    result = score([(30, 0, 0), (30, 0, 5), (10, 0, 5), *ROUTE, *HOME])
    assert (result.success, result.metrics["collision"]) == (False, True)
    assert "Hit a wall at (21.0, " in result.diagnosis.summary


def test_a_way_home_that_leaves_the_mesh_is_not_called_clear(score):
    result = score([*OUT, *ROUTE, (0, 200, 5)])
    assert (result.success, result.metrics["collision"]) == (None, None)
    assert result.why_unchecked
    assert "no collision" not in result.diagnosis.summary
