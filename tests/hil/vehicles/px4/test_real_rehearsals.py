"""Whether a rehearsal on a real PX4 tells the truth. Run with -s to see the figures."""

import os

import pytest

from skytwin_core.geometry.polyline import distances_m
from tests.hil.vehicles.px4.rehearsals import slow_policy, towards_the_wall
from tests.support.isolation import isolated

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not os.environ.get("SKYTWIN_PX4"), reason="SKYTWIN_PX4 names no PX4"),
]


def cut(from_s, action=5, **parameters):
    parameters["COM_OBL_RC_ACT"] = action
    return {"link": {"cut": {"from_s": from_s}}, "parameters": parameters}


TROUBLES = {
    "an early cut": (cut(1), "holds"),
    "a cut": (cut(2), "holds"),
    "a cut near the wall": (cut(3.2), None),
    "a cut nearer the wall": (cut(3.7), None),
    "a cut at the wall": (cut(4.2), None),
    "a cut, and Land": (cut(1, action=4), "landed"),
    "a cut, and Return": (cut(1, action=3), "landed"),
    "a cut, and PX4's default": (cut(2.5, action=0), None),
    "a cut, and termination": (cut(1, action=6), "crashed"),
    # By default PX4 closes its log soon after disarming, before the aircraft has fallen.
    "a cut, and disarming": (cut(1, action=7, SDLOG_MODE=2), "crashed"),
    "a delay": ({"link": {"delay_s": 0.7}}, None),
    "a lossy link": ({"link": {"loss": 0.5}}, None),
    "GPS lost": ({"gps": {"lost": {"from_s": 0}}}, None),
    "GPS drift": ({"gps": {"drift_m_s": [-1, 0, 0]}}, None),
    "a dead motor": ({"motor": {"loss": 1, "from_s": 2}}, "crashed"),
    "weak motors": ({"motor": {"loss": 0.55, "rotors": [1, 2, 3, 4], "from_s": 1}}, None),
    "a low battery": ({"battery": {"used": 0.96, "from_s": 1}}, None),
    "an empty battery": ({"battery": {"drain_per_s": 0.3, "from_s": 1}}, "crashed"),
    "a frozen IMU": ({"imu": {"frozen": {"from_s": 2}}}, None),
    "a cut in a tailwind": (cut(3) | {"wind": {"speed_m_s": 8, "from_deg": 270}}, None),
}


@pytest.mark.parametrize("name", TROUBLES)
def test_an_episode_and_its_own_log_agree_about_collisions(name, tmp_path):
    settings, outcome = TROUBLES[name]
    ours, theirs = isolated(towards_the_wall, settings, tmp_path)
    print(f"\n{name}: {ours.ending}, {ours.run_out}, {ours.metrics['run_out_m']} m")
    print(f"  episode: {ours.diagnosis.summary}\n  log: {theirs.diagnosis.summary}")
    assert ours.metrics["collision"] is not None, ours.why_unchecked
    assert ours.metrics["collision"] == theirs.metrics["collision"]
    assert outcome in (None, ours.run_out)


@pytest.mark.real_time
@pytest.mark.parametrize("think_s", [0.08, 0.5])
def test_a_slow_policy_flies_on_px4_as_it_does_on_sih(think_s, tmp_path):
    (t_s, path_m, _), (real_t_s, real_path_m, _) = (
        isolated(slow_policy, kind, think_s, tmp_path) for kind in ("px4", "mavlink")
    )
    apart_m = max(distances_m(path_m, real_path_m).max(), distances_m(real_path_m, path_m).max())
    print(f"\n{apart_m:.2f} m apart; {t_s[-1]:.1f} s against {real_t_s[-1]:.1f} s on SIH")
    assert apart_m < 1
    assert t_s[-1] == pytest.approx(real_t_s[-1], rel=0.15)
