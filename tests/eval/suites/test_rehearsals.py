"""A suite times each policy once, and keeps that. Its gates may expect a failsafe."""

import pytest

from skytwin_core.utils.errors import SkyTwinError
from tests.eval.suites.suites import evaluate, opened, policy, write_suite

VEHICLES = '[vehicles]\nquadrotor = "quadrotor"\nkinematic = "kinematic"\n'
PAUSING = policy("mine", "Wanderer", "pause_s = 0.06")


def latencies_s(out):
    return {(r.variant, r.pace and r.pace.latency_s) for r in opened(out).results}


def test_a_measured_latency_is_kept_across_a_resume_and_for_new_variants(yard, tmp_path, here):
    text = PAUSING + '[vehicles]\nquadrotor = "quadrotor"\n[faults.calm]\n'
    suite, out, timed = write_suite(tmp_path, yard, text, head="seeds = 2"), tmp_path / "run", []
    here.before = lambda job: timed.append(job) or job.timed(0.35, 0) if job.is_timing else None
    evaluate(suite, out)
    next(out.rglob("*.mcap")).unlink()
    more = "[faults.windy]\nwind = { speed_m_s = 1 }\n[faults.slow]\nlatency_s = 1\n"
    evaluate(write_suite(tmp_path, yard, text + more, head="seeds = 2"), out)
    assert len(timed) == 1
    assert latencies_s(out) == {("calm", 0.35), ("windy", 0.35), ("slow", 1)}


def test_a_worker_times_the_policy_and_leaves_no_episode_of_that(yard, tmp_path):
    evaluate(write_suite(tmp_path, yard, PAUSING + VEHICLES), tmp_path / "run", "--workers", 1)
    found_s = dict(latencies_s(tmp_path / "run"))
    assert found_s["kinematic"] is None
    assert found_s["quadrotor"] >= 0.05
    assert len(list(tmp_path.rglob("*.mcap"))) == 2


def test_a_fixed_latency_is_flown_and_cannot_change_in_a_resume(yard, tmp_path, here):
    def fly(latency_s):
        text = policy("mine", "Wanderer") + VEHICLES
        suite = write_suite(tmp_path, yard, text, head=f"latency_s = {latency_s}")
        evaluate(suite, tmp_path / "run")

    fly(0.25)
    assert latencies_s(tmp_path / "run") == {("quadrotor", 0.25), ("kinematic", None)}
    with pytest.raises(SkyTwinError, match="latency of the vehicle quadrotor"):
        fly(0.5)


@pytest.mark.parametrize(
    ("head", "text", "words"),
    [
        ("latency_s = 0.3", "", "teleport"),
        ("", VEHICLES + "[faults.slow]\nlatency_s = 1", "faults.slow.latency_s"),
        ("latency_s = -1", VEHICLES, "from 0 to 600"),
        ('latency_s = "slow"', VEHICLES, "from 0 to 600"),
    ],
)
def test_a_latency_that_cannot_be_flown_is_refused(yard, tmp_path, head, text, words):
    with pytest.raises(SkyTwinError, match=words):
        evaluate(write_suite(tmp_path, yard, text, head=head), tmp_path / "run")


@pytest.mark.parametrize(
    ("gate", "status"), [("run_out_m<=8", 0), ("landed>=1", 1), ("collision<=0", 1)]
)
def test_a_failsafe_passes_only_by_a_gate_that_expects_it(yard, tmp_path, here, gate, status):
    text = '[vehicles.cut]\nkind = "quadrotor"\nlink = { cut = { from_s = 1 } }'
    assert (
        evaluate(write_suite(tmp_path, yard, text), tmp_path / "run", "--gate", gate)[0] == status
    )
