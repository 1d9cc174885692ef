"""The rules for real aircraft, against the real ArduCopter that SKYTWIN_ARDUPILOT names."""

import os

import numpy as np
import pytest

from tests.hil.vehicles.ardupilot import own_physics as trials
from tests.support.isolation import isolated

pytestmark = [
    pytest.mark.slow,
    pytest.mark.real_time,
    pytest.mark.skipif(not os.environ.get("SKYTWIN_ARDUPILOT"), reason="no SKYTWIN_ARDUPILOT"),
]
EAST, UP = (3, 0, 0), (0, 0, 2)


def said(events, kind):
    return [event.text for event in events if event.kind == kind]


def hovers(track_m):
    """Whether it spent its last two seconds at one point in the air."""
    return np.ptp(track_m[-100:], axis=0).max() < 0.5 and track_m[-1, 2] > 2


def test_its_defaults_and_a_missing_radio_are_refused(tmp_path):
    shown = isolated(trials.briefing, tmp_path, {"SIM_RC_FAIL": 1})
    assert "Set GUID_TIMEOUT to 1 or less" in shown
    assert "hears no pilot's radio" in shown


def test_with_safe_parameters_its_failsafes_are_shown_and_the_question_is_asked(tmp_path):
    safe = {"GUID_TIMEOUT": 0.5, "FS_GCS_ENABLE": 5, "FENCE_ENABLE": 1, "FENCE_RADIUS": 30}
    shown = isolated(trials.briefing, tmp_path, safe)
    assert "did not confirm" in shown
    assert "ArduCopter 4." in shown
    assert "flies on for 0.5 s" in shown
    assert "enters Return beyond 30 m out" in shown


def test_after_a_takeover_it_stays_in_the_pilots_mode(tmp_path):
    _, track_m, mode, events = isolated(
        trials.flight, tmp_path, EAST, trials.switch_to_loiter, 0, 5
    )
    assert said(events, "takeover") == ["ArduCopter was switched to Loiter."]
    assert mode == "LOITER"
    assert hovers(track_m)


def test_a_policy_that_heads_out_is_stopped_inside_the_fence(tmp_path):
    _, track_m, mode, events = isolated(trials.flight, tmp_path, EAST, None, 0, 5)
    print(f"It reached {track_m[:, 0].max():.1f} m.")
    assert said(events, "safety_stop") == ["The policy's next target lay beyond the fence."]
    assert 18 < track_m[:, 0].max() < trials.FENCE["radius_m"]
    assert mode == "BRAKE"
    assert hovers(track_m)


@pytest.mark.parametrize(
    ("kill", "velocity_m_s", "axis", "at_m", "fence_m", "then"),
    [
        (trials.kill_both, EAST, 0, 9, 20, "GUIDED"),
        (trials.kill_both, EAST, 0, 17, 20, "GUIDED"),
        (trials.kill_both, UP, 2, 8, 12, "GUIDED"),
        (trials.kill_the_flight, EAST, 0, 9, 20, "BRAKE"),
    ],
)
def test_after_a_kill_it_hovers_inside_the_fence(
    tmp_path, kill, velocity_m_s, axis, at_m, fence_m, then
):
    speed_m_s, track_m, mode, _ = isolated(trials.flight, tmp_path, velocity_m_s, kill, axis, at_m)
    farthest_m = track_m[:, axis].max()
    print(f"Killed at {at_m} m and {speed_m_s:.1f} m/s, it reached {farthest_m:.1f} m.")
    assert speed_m_s > 0.5
    assert farthest_m < min(fence_m, at_m + 9.9)
    assert mode == then
    assert hovers(track_m)
