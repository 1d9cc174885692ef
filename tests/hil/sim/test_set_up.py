"""What `sim` decides, and refuses, before any autopilot starts."""

from dataclasses import replace

import numpy as np
import pytest
from pyproj import Geod

import skytwin
from skytwin_core.geometry.georeference import Georeference
from skytwin_eval.margins.plan import MarginPlan
from skytwin_eval.suites.suite import check_flights, read_suite
from skytwin_eval.suites.workers.executors import ExecutorOptions, executor_for
from skytwin_hil.sim import program
from skytwin_hil.sim.resolve import resolve_sim
from skytwin_hil.sim.settings import NO_INTERFACE, sim_config
from skytwin_replay.episode.config import ComponentConfig, FlightSpec
from skytwin_scene.load import open_scene
from tests.hil.sim.programs import ZURICH, write_plan

SYDNEY = Georeference("+proj=tmerc +lat_0=-33.9 +lon_0=151.2 +ellps=WGS84", (0.0, 0.0, 20.0))
SQUARE = (22, 0, 0, 10), (16, 30, 0, 10), (16, 30, 40, 10), (20, 0, 0, 0)


def resolved(scene, reference="", **settings):
    parts = {"policy": sim_config("test", **settings), "vehicle": ComponentConfig("px4")}
    return resolve_sim(FlightSpec(scene.source, str(reference), NO_INTERFACE, **parts), scene)


def leg_ends_m(sim):
    route = sim.setup.task.route
    return np.array([route.positions_m[stage.last] for stage in route.stages])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"vehicle": "mavlink"}, "real aircraft"),
        ({"vehicle": {"kind": "mavlink", "connect": "udp://127.0.0.1:14540"}}, "real aircraft"),
        ({"vehicle": "hitl"}, "real aircraft"),
        ({"vehicle": "quadrotor"}, "has no autopilot"),
        ({"run": "true", "mission": "a.plan"}, "Give one of them"),
        ({"run": " "}, "`run` is empty"),
        ({"mission": "missing.plan"}, "missing.plan"),
        ({"start": (500, 0)}, "nothing to stand on"),
        ({"start": (19.8, 0)}, "nearest level spot"),
        ({"start": (float("nan"), 0)}, "start_m"),
        ({"speed": 0}, "speed"),
    ],
)
def test_a_mistake_is_refused_by_name(yard, tmp_path, options, words):
    with pytest.raises(skytwin.SkyTwinError, match=words):
        skytwin.sim(yard, out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_it_stands_on_the_top_surface(yard):
    on_hut, beside = (resolved(open_scene(yard), start_m=[x, 11]).setup.start for x in (-9, 0))
    assert on_hut.position_m - beside.position_m == pytest.approx([-9, 0, 4])


def test_a_mission_of_another_place_moves_only_with_a_start_and_keeps_its_shape(yard, tmp_path):
    scene = replace(open_scene(yard), georeference=SYDNEY)
    items = [(command, x, y, z + ZURICH[2]) for command, x, y, z in SQUARE]
    plan = str(write_plan(tmp_path / "square.plan", *items, frame=0))
    with pytest.raises(skytwin.SkyTwinError, match="planned for another place"):
        resolved(scene, mission=plan)
    sim = resolved(scene, mission=plan, start_m=[-40, -50])
    expected_m = [[-10, -50, 10], [-10, -10, 10], [-40, -50, 10]]
    assert leg_ends_m(sim) == pytest.approx(np.array(expected_m), abs=0.15)
    corner = sim.mission.items[2]
    bearing_deg, _, far_m = Geod(ellps="WGS84").inv(
        151.2, -33.9, corner.longitude_deg, corner.latitude_deg
    )
    assert (bearing_deg, far_m) == pytest.approx((-135, 200**0.5), abs=0.5)
    assert corner.altitude_m == pytest.approx(30)


def test_a_mission_of_this_place_stays_and_returns_to_the_start(yard, tmp_path):
    scene = replace(open_scene(yard), georeference=SYDNEY)
    plan = write_plan(tmp_path / "square.plan", *SQUARE, home=(-33.9, 151.2, 20.0))
    assert resolved(scene, mission=str(plan)).setup.start.position_m[:2] == pytest.approx(
        [0, 0], abs=0.01
    )
    expected_m = np.array([[30, 0, 10], [30, 40, 10], [-5, -5, 10]])
    for sim in (
        resolved(scene, mission=str(plan), start_m=[-5, -5]),
        resolved(scene, plan, run="true", start_m=[-5, -5]),
    ):
        assert leg_ends_m(sim) == pytest.approx(expected_m, abs=0.15)


def test_of_a_long_output_both_ends_are_kept(monkeypatch):
    monkeypatch.setattr(program, "FIRST_LINES", 2)
    output, data = program.ProgramOutput(), b"".join(b"%d\r\n" % n for n in range(1000))
    events = output.add(0.0, b"\x1b[31mr\xc3") + output.add(0.1, b"\xa9d\xff\n" + data)
    texts = [event.text for event in events + output.rest()]
    assert texts == ["réd\ufffd", "0", "(499 lines are left out.)", *map(str, range(500, 1000))]


@pytest.fixture
def suite_of(yard, tmp_path, stand_in):
    def read(text):
        (tmp_path / "suite.toml").write_text(f'scene = "{yard}"\nframes = "none"\n{text}')
        suite = read_suite(tmp_path / "suite.toml")
        check_flights(suite)
        return suite

    return read


@pytest.mark.parametrize(("run", "workers"), [("fly", "1 worker"), ("fly {port}", "3 workers")])
def test_programs_that_know_only_the_usual_port_fly_one_at_a_time(suite_of, caplog, run, workers):
    suite = suite_of(f'seeds = 5\n[policies.mine]\nrun = "{run}"')
    with caplog.at_level("INFO", "skytwin"):
        executor_for(ExecutorOptions(workers=3), suite, 5).close()
    assert f"on {workers}" in caplog.text


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('run = "fly"\nvehicles.a = "quadrotor"', "has no autopilot"),
        ('run = "fly"\nvehicles.a = "mavlink"', "real aircraft"),
        ('run = "fly"\npolicies.a = "expert"', "take the place of `policies`"),
        ('run = "fly"\nlatency_s = 0.5', "link.delay_s"),
        ('policies.a = { run = "fly", sped = 2 }', "`sped` does not go with"),
        ('policies = { a = { run = "fly" }, b = "expert" }', "tasks"),
    ],
)
def test_a_suites_mistake_is_refused_by_name(suite_of, text, words):
    with pytest.raises(skytwin.SkyTwinError, match=words):
        suite_of(text)


def test_margins_varies_a_programs_faults_but_no_latency(suite_of):
    suite = suite_of('run = "fly"')
    assert MarginPlan.of(suite, [("wind.speed_m_s", 0, 9)], []).ranges[0].name == "wind.speed_m_s"
    with pytest.raises(skytwin.SkyTwinError, match=r"link\.delay_s"):
        MarginPlan.of(suite, [("latency_s", 0, 1)], [])
