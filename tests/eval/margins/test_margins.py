"""`skytwin margins` on the quadrotor, whose thrust says what payload it can carry."""

import json
import shutil
from xml.etree import ElementTree

import pytest
from typer.testing import CliRunner

import skytwin
from skytwin.cli.main import app
from skytwin_hil.vehicles.airframe import GRAVITY_M_S2, load_airframe
from tests.eval.suites.conftest import here, yard
from tests.eval.suites.suites import command, evaluate, policy, write_suite

__all__ = ["here", "yard"]

HOVER = '''
from skytwin import Stop, Velocity

def hover(observation):
    return Velocity((0, 0, 0)) if observation.step < 40 else Stop()

def impatient(observation):
    """It dives if its steps have taken more than 0.72 s each. A step is 0.1 s and the latency."""
    if observation.t_s > 0.72 * observation.step > 0:
        return Velocity((0, 0, -10))
    return Velocity((0, 0, 0)) if observation.step < 5 else Stop()

def broken(observation):
    raise ValueError("no weights")
'''
PAYLOAD = "payload.mass_kg=0:20"


def flags(folder, yard, name="hover", vary=PAYLOAD):
    (folder / "mine.py").write_text(HOVER)
    flight = ["--scene", yard.source, "--task", "landing", "--policy", f"{folder}/mine.py:{name}"]
    flight += ["--latency", 0]
    return ["margins", *flight, "--vary", vary, "--gate", "collision<=0", "--workers", 1]


@pytest.fixture(scope="module")
def found(yard, tmp_path_factory):
    folder = tmp_path_factory.mktemp("margins")
    words = flags(folder, yard)
    return words, folder / "run", command(*words, "--out", folder / "run", tmp_path=folder)


@pytest.fixture
def again(found, here, tmp_path):
    """Runs the command again on a copy of its run."""
    out = shutil.copytree(found[1], tmp_path / "run")
    return out, lambda *more: command(*found[0], "--out", out, *more, tmp_path=tmp_path)


def test_the_margin_is_where_the_weight_passes_the_thrust(found):
    _, out, (status, printed, content) = found
    [margin], iris = content["margins"], load_airframe("iris")
    spare_kg = len(iris.rotors) * iris.max_thrust_n / GRAVITY_M_S2 - iris.mass_kg
    assert (status, content["format"], margin["cause"]) == (0, 1, "collision")
    assert margin["holds_at"] < spare_kg < margin["fails_at"] < margin["holds_at"] + 1
    assert len(list(out.rglob("*.mcap"))) == margin["flights"] == 8
    assert (margin["monotonic"], margin["repeatable"]) == (True, True)
    assert f"Holds up to {margin['holds_at']:g} kg of payload. At " in printed
    sides = skytwin.score(margin["holding_episode"], margin["episode"])
    assert [side.metrics["collision"] for side in sides] == [False, True]


def test_a_resume_flies_nothing_twice_and_gates_set_the_status(found, again, tmp_path):
    junit = tmp_path / "junit.xml"
    asked = "--gate", "margin:payload.mass_kg>=0.5", "--gate", "margin:payload.mass_kg>=5"
    status, printed, content = again[1](*asked, "--junit", junit)
    assert (status, "0 flown, 8 reused" in printed) == (1, True)
    assert [check["passed"] for check in content["gates"]["checks"]] == [True, False]
    totals = ElementTree.parse(junit).getroot().attrib
    assert (totals["tests"], totals["failures"], totals["errors"]) == ("2", "1", "0")


def test_a_flight_that_breaks_is_unknown_until_it_is_flown_again(found, again, here, tmp_path):
    (out, run), before = again, found[2][2]["margins"][0]
    for file in out.glob(f"payload.mass_kg_{before['fails_at']:g}/episodes/*"):
        file.unlink()
    here.before = lambda job: job.broken("crashed", "Its worker died.")
    status, printed, content = run("--junit", tmp_path / "junit.xml")
    [margin] = content["margins"]
    assert (status, margin["holds_at"], margin["fails_at"], margin["cause"]) == (1, *[None] * 3)
    assert "Its worker died." in margin["why_unknown"]
    assert margin["why_unknown"] in printed
    totals = ElementTree.parse(tmp_path / "junit.xml").getroot().attrib
    assert (totals["failures"], totals["errors"]) == ("0", "1")
    here.before = lambda job: None
    status, printed, content = run()
    assert (status, content["margins"][0]["fails_at"]) == (0, before["fails_at"])
    assert "1 flown, 7 reused" in printed


def test_an_interrupted_search_goes_on_where_it_stopped(found, yard, here, tmp_path):
    words, begun = [*flags(tmp_path, yard), "--out", tmp_path / "run"], []

    def interrupt_the_third(job):
        begun.append(job)
        if len(begun) == 3:
            raise KeyboardInterrupt

    here.before = interrupt_the_third
    status, _, content = command(*words, tmp_path=tmp_path)
    assert (status, content["margins"][0]["holds_at"]) == (1, None)
    status, printed, content = command(*words, tmp_path=tmp_path)
    assert (status, "6 flown, 2 reused" in printed) == (0, True)
    assert content["margins"][0]["text"] == found[2][2]["margins"][0]["text"]


def test_a_resume_with_another_vehicle_is_refused(again, tmp_path):
    (tmp_path / "windy.toml").write_text('kind = "quadrotor"\nwind = { speed_m_s = 3 }')
    with pytest.raises(skytwin.SkyTwinError, match="cannot be resumed"):
        again[1]("--vehicle", tmp_path / "windy.toml")


def test_a_policy_that_raises_an_error_does_not_hold_by_touching_nothing(yard, here, tmp_path):
    (tmp_path / "mine.py").write_text(HOVER)
    [margin] = skytwin.margins(
        yard.source,
        "landing",
        f"{tmp_path}/mine.py:broken",
        vary={"wind.speed_m_s": (0, 9)},
        gates="collision<=0",
        out=tmp_path / "run",
    )
    assert (margin.holds_at, margin.fails_at, margin.flights) == (None, None, 1)
    assert "no weights" in margin.why_unknown


@pytest.mark.slow
def test_latency_is_varied_like_a_fault(yard, here, tmp_path):
    words = flags(tmp_path, yard, "impatient", "latency_s=0:3")
    _, printed, _ = command(*words, "--out", tmp_path / "run", tmp_path=tmp_path)
    assert "Holds up to 0.6 s of latency. At 0.7 s it " in printed


def test_each_latency_is_flown_in_whole_ticks(yard, here, tmp_path):
    words = flags(tmp_path, yard, "impatient", "latency_s=0:0.5")
    _, _, content = command(*words, "--trials", 1, "--out", tmp_path / "run", tmp_path=tmp_path)
    tried = content["margins"][0]["tried"]
    assert (tried[0]["value"], tried[-1]["value"]) == (0, 0.5)
    for each in tried:
        assert (
            -1e-9
            < skytwin.read_episode(each["episode"]).decisions[0].latency_s - each["value"]
            < 0.05
        )


def test_the_report_draws_the_envelope(found, tmp_path):
    page, [margin] = tmp_path / "report.html", found[2][2]["margins"]
    assert CliRunner().invoke(app, ["export", str(found[1]), "--to", str(page)]).exit_code == 0
    text = page.read_text()
    assert f"Holds up to {margin['holds_at']:g} kg of payload." in text
    assert (
        f'style="left:{5 * margin["fails_at"]:.2f}%" title="{margin["fails_at"]:g} kg: fails"'
        in text
    )


def test_a_suite_gives_the_flight_and_the_gates(yard, here, tmp_path):
    head = 'gates = ["collision<=0", "margin:wind.speed_m_s>=1"]\nvehicles = { q = "quadrotor" }'
    suite = write_suite(tmp_path, yard, policy("mine", "Wanderer"), head=head)
    words = "--suite", suite, "--vary", "wind.speed_m_s=0:1", "--trials", 1
    status, _, content = command("margins", *words, "--out", tmp_path / "run", tmp_path=tmp_path)
    assert (status, content["gates"]["passed"]) == (0, True)
    assert json.loads((tmp_path / "run/run.json").read_text())["suite"] == str(suite)
    with pytest.raises(skytwin.SkyTwinError, match="Give it to `skytwin margins`"):
        evaluate(suite, tmp_path / "other")


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("--vehicle mavlink", "^mavlink counts as a real aircraft"),
        ("--vehicle kinematic", "the kinematic vehicle has no `payload`"),
        ("--vary latency_s=-1:1", "at -1: `latency_s"),
        ("--vary wind.speed=0:5", "Did you mean `wind.speed_m_s`"),
        ("--vary wind.speed_m_s=0:500", "at 500: `wind.speed_m_s` is not valid"),
        ("--vary wind.speed_m_s=3:3", "clearly apart"),
        ("--vary wind.speed_m_s=0:nan", "finite"),
        ("--vary wind.speed_m_s=5", "NAME=LOW:HIGH"),
        (f"--vary {PAYLOAD}", "given twice"),
        ("--gate margin:link.loss>=0.5", "names nothing that is varied"),
        ("--gate margin:payload.mass_kg>=21", "outside the range"),
        ("--gate margin:payload.mass_kg", "not complete"),
        ("--gate no-worse:avg_tcr", "needs a baseline"),
        ("--task landin", "orbit-h"),
        ("--suite suite.toml", "--scene does not go with --suite"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(yard, tmp_path, more, message):
    with pytest.raises(skytwin.SkyTwinError, match=message):
        command(*flags(tmp_path, yard), *more.split(), "--out", tmp_path / "run", tmp_path=tmp_path)
    assert not (tmp_path / "run").exists()


def test_a_fault_that_is_due_after_the_flight_gives_no_margin(yard, here, tmp_path):
    (tmp_path / "late.toml").write_text('kind = "quadrotor"\nlink.cut.from_s = 500')
    words = flags(tmp_path, yard, "impatient", "link.cut.for_s=0:5")
    more = "--vehicle", tmp_path / "late.toml", "--trials", 2, "--out", tmp_path / "run"
    status, _, content = command(*words, *more, tmp_path=tmp_path)
    [margin] = content["margins"]
    assert (status, margin["holds_at"]) == (1, None)
    assert "ended before `link.cut.from_s`" in margin["why_unknown"]
