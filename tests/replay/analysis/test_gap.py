import numpy as np
import pytest

from skytwin_replay.analysis.gap.distance import gap_between
from skytwin_replay.analysis.gap.response import response_of
from skytwin_replay.episode.trajectory import Trajectory

T_S = np.arange(401) / 20


def track(x_m, y_m=0.0):
    return Trajectory.level(T_S, np.column_stack([x_m, y_m + 0 * T_S, 0 * T_S]), 0 * T_S)


def test_a_late_copy_has_its_delay_and_no_distance_from_the_path():
    gap = gap_between(track(5 * np.sin(T_S)), track(5 * np.sin(T_S - 0.3)))
    assert gap.lag_s == 0.3
    assert gap.max_m == pytest.approx(10 * np.sin(0.15), abs=0.01)
    assert gap.rms_m == pytest.approx(gap.max_m / np.sqrt(2), rel=0.03)
    assert gap.path_rms_m < 0.01


def test_a_brief_slip_is_no_parting_and_a_hole_adds_no_distance():
    y_m = np.select([(T_S > 3) & (T_S < 3.5), (T_S > 5) & (T_S < 8), T_S >= 12], [2, np.nan, 1.5])
    gap = gap_between(track(T_S), track(T_S, y_m))
    assert (gap.parted_s, gap.max_m) == (12, pytest.approx(2))


def test_a_second_order_step_has_its_textbook_overshoot():
    damping, since_s = 0.4, (T_S - 2).clip(0)
    ringing = np.sqrt(1 - damping**2)
    left = np.exp(-2 * damping * since_s) * np.sin(2 * ringing * since_s + np.arccos(damping))
    response = response_of(track(-4.0 * (T_S >= 2)), track(-4 * (1 - left / ringing)))
    assert response.overshoot_m == pytest.approx(4 * np.exp(-np.pi * damping / ringing), abs=0.01)


def test_a_hover_has_neither_lag_nor_overshoot():
    response = response_of(track(0 * T_S), track(0.1 * np.sin(T_S)))
    assert (response.lag_s, response.overshoot_m) == (None, None)
    assert response.why_unknown.keys() == {"lag_s", "overshoot_m"}
