"""A log that lands in the middle of its flight."""

import numpy as np
import pytest

import skytwin
from tests.support.files.logs import T_S, px4_topics, write_ulog
from tests.support.scenes.yard import WALL_X_M, write_yard

HOP = [(2, 0, 0), (5, 0, 3), (7, 4, 3), (10, 4, 0), (12, 4, 0), (15, 4, 3)]
"""Time, east and up."""
HOME = [(17, 8, 3), (21, 8, 0)]


@pytest.fixture(scope="module")
def yard(tmp_path_factory):
    return write_yard(tmp_path_factory.mktemp("yard")).source


def scored(corners, yard, folder, from_x_m=0.0):
    t_s, east_m, up_m = np.transpose(corners)
    ned_m = np.column_stack([0 * T_S, np.interp(T_S, t_s, east_m), -np.interp(T_S, t_s, up_m)])
    log = write_ulog(folder / "flight.ulg", px4_topics(ned_m))
    return skytwin.score(log, scene=yard, origin=(from_x_m, 0))[0]


def test_a_touchdown_is_a_finding_and_neither_a_collision_nor_a_near_miss(yard, tmp_path):
    result = scored([*HOP, *HOME], yard, tmp_path)
    assert (result.metrics["collision"], result.diagnosis.cause) == (False, "none")
    (finding,) = result.diagnosis.findings
    assert (finding.kind, finding.t_s) == ("touchdown", pytest.approx(9.25, abs=0.15))


@pytest.mark.parametrize(
    "corners",
    [
        [(2, 0, 0), (7, 0, 5), (9, 0, 5), (10, 0, 0), (12, 0, 0), (15, 0, 3)],
        [(2, 0, 0), (5, 0, 2), (8, 4, 0.3), (11, 8, 2)],
    ],
    ids=["a fall", "a graze"],
)
def test_other_ways_of_meeting_the_ground_are_collisions(yard, tmp_path, corners):
    assert scored([*corners, *HOME], yard, tmp_path).diagnosis.cause == "collision"


@pytest.mark.parametrize("into_m", [-0.3, 0.3])
def test_a_wall_after_a_touchdown_is_a_collision_even_at_rest(yard, tmp_path, into_m):
    at_the_wall = [(16, 7 + into_m, 3), (18, 7 + into_m, 3), (20, 1, 3), (22, 1, 0)]
    result = scored([*HOP, *at_the_wall], yard, tmp_path, WALL_X_M - 7)
    assert result.diagnosis.summary.startswith("Hit a wall")
