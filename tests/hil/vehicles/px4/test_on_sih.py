"""The rules for real aircraft, against the real PX4 that SKYTWIN_PX4 names, with SIH."""

import os

import pytest

from tests.hil.vehicles.px4.on_sih import briefing, killed
from tests.support.isolation import isolated

pytestmark = [
    pytest.mark.slow,
    pytest.mark.real_time,
    pytest.mark.skipif(not os.environ.get("SKYTWIN_PX4"), reason="SKYTWIN_PX4 names no PX4"),
]


def test_it_is_refused_without_a_radio(tmp_path):
    assert "hears no pilot's radio" in isolated(briefing, tmp_path, False, {})


def test_with_a_radio_its_failsafes_are_shown_and_the_question_is_asked(tmp_path):
    shown = isolated(briefing, tmp_path, True, {}, 1.0, {"GF_MAX_HOR_DIST": 25})
    assert "did not confirm" in shown
    assert "it travels up to 6.9 m" in shown
    assert "enters Hold beyond 25 m out" in shown


def test_a_slow_clock_is_refused(tmp_path):
    assert "clock has run at" in isolated(briefing, tmp_path, False, {"simulator": True}, 0.5)


@pytest.mark.parametrize(
    ("velocity_m_s", "axis", "at_m", "fence_m"),
    [((3, 0, 0), 0, 12, 20), ((3, 0, 0), 0, 15, 20), ((3, 0, 0), 0, 18, 20), ((0, 0, 2), 2, 9, 12)],
)
def test_with_both_processes_killed_it_holds_inside_the_fence(
    tmp_path, velocity_m_s, axis, at_m, fence_m
):
    speed_m_s, farthest_m, mode = isolated(killed, tmp_path, velocity_m_s, axis, at_m)
    print(f"Killed at {at_m} m and {speed_m_s:.1f} m/s, it reached {farthest_m:.1f} m.")
    assert speed_m_s > 0.5
    assert farthest_m < min(fence_m, at_m + 6.9)
    assert mode == "LOITER"
