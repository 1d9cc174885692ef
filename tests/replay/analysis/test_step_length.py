"""A policy's usual step, against the reference's."""

import numpy as np
import pytest

from skytwin_replay.analysis.metrics.step_length import step_ratio
from skytwin_replay.episode.episode import RolloutRows
from skytwin_replay.episode.task_kinds import BUILT_IN_TASKS
from skytwin_replay.episode.trajectory import Trajectory
from tests.support.flights.cases import episode_of
from tests.support.flights.faults import rows_of
from tests.support.flights.routes import random_route

ROLLOUT = {"reported": RolloutRows(np.zeros((1, 4)), np.zeros((1, 4)))}


def ratio_of(route, rows, **fields):
    asked = Trajectory.level(np.arange(len(rows)), rows[:, :3], rows[:, 3])
    return step_ratio(episode_of(route, rows, commanded=asked, **fields))


@pytest.mark.parametrize("kind", [name for name, kind in BUILT_IN_TASKS.items() if kind.stages])
def test_scaled_steps_give_their_factor_despite_hovering_and_invalid_rows(kind):
    route = random_route(kind, 0)
    rows = rows_of(route) * [0.6, 0.6, 0.6, 1]
    hover = rows[-1] + np.random.default_rng(0).normal(0, 0.01, (2 * len(rows), 4))
    rows = np.vstack([rows, hover])
    rows[20:23] = np.nan
    assert ratio_of(route, rows, **ROLLOUT) == pytest.approx(0.6, abs=0.02)


def test_there_is_a_ratio_only_where_a_row_is_a_step_and_the_flight_moved():
    route = random_route("landing", 0)
    rows = rows_of(route)
    for interface, expected in (("huge-bench", pytest.approx(1)), ("native", None)):
        settings = {"spec": {"interface": {"kind": interface}}}
        assert ratio_of(route, rows, settings=settings) == expected
    assert ratio_of(route, rows[[0] * 50], **ROLLOUT) is None
    assert ratio_of(route, rows[:1], **ROLLOUT) is None
