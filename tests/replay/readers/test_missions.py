"""Missions and lists of waypoints, as tasks and as references."""

import json

import numpy as np
import pytest
from pyulog import ULog
from typer.testing import CliRunner

import skytwin
from skytwin.cli.main import app
from skytwin_core.geometry.polyline import resample
from skytwin_replay.readers.missions.files import read_mission
from tests.support import samples
from tests.support.files.missions import CORNERS_M, SAMPLES, SURVEY, TINY_CAMERA, item, plan, wpl
from tests.support.files.text_logs import degrees, gpx, rows, write, write_site


def table(header, template):
    return header + rows(template, range(5), CORNERS_M)


ROUTES = {
    **SAMPLES,
    "commas.waypoints": wpl(SURVEY).replace(".", ","),
    "above-the-sea.plan": plan([item(16, x, y, z + 100, frame=0) for x, y, z in CORNERS_M]),
    "terrain.plan": plan([item(16, x, y, z, frame=10) for x, y, z in CORNERS_M]),
    "heights.csv": table("lat,lon,height\n", "{lat},{lon},{h}"),
    "low-altitudes.csv": table("lat,lon,alt\n", "{lat},{lon},{h}"),
    "altitudes.csv": table("lat,lon,alt\n", "{lat},{lon},{alt}"),
    "litchi.csv": table("latitude,longitude,altitude(ft),curvesize(ft)\n", "{lat},{lon},{h_ft},0"),
    "ned.csv": table("north,east,down\n", "{n},{e},{down}"),
    "route.gpx": gpx(
        table("<rte>", '<rtept lat="{lat}" lon="{lon}"><ele>{alt}</ele></rtept>') + "</rte>"
    ),
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return write_site(tmp_path_factory.mktemp("site"))


def corners_m(route):
    return route.positions_m[[0, *(stage.last for stage in route.stages)]]


def log_through(folder, points_m):
    """A GPS log that takes off, flies through the points at 5 m/s, and lands."""
    path_m = resample(np.array([(0, 0, 0), *points_m, (*points_m[-1][:2], 0)], float), 1.0)
    path_m = np.vstack([path_m, path_m[[-1] * 9]])
    t_s = np.cumsum(np.where(np.diff(path_m[:, 2], prepend=0) < -0.9, 1.0, 0.2))
    return write(folder, "log.csv", "t,lat,lon,height\n" + rows("{t},{lat},{lon},{h}", t_s, path_m))


@pytest.mark.parametrize("name", ROUTES)
def test_a_route_is_flown_and_is_scored_against(tmp_path, site, name):
    path = write(tmp_path, name, ROUTES[name])
    flown = skytwin.fly(site, path, out=tmp_path / "out", interface=TINY_CAMERA)
    route = skytwin.read_episode(next(tmp_path.glob("out/*.mcap"))).task.route
    assert corners_m(route) == pytest.approx(np.array(CORNERS_M) - [0, 0, 60], abs=0.01)
    (logged,) = skytwin.score(log_through(tmp_path, CORNERS_M), scene=site, reference=path)
    for result in (flown, logged):
        assert result.success
        assert [stage.status for stage in result.stages] == ["passed"] * 4
    assert flown.key == logged.key


def test_a_skipped_waypoint_fails_its_leg(tmp_path):
    log = log_through(tmp_path, [CORNERS_M[n] for n in (0, 1, 3, 4)])
    (result,) = skytwin.score(log, reference=write(tmp_path, "a.plan", plan(SURVEY)))
    assert (result.success, result.metrics["task_done"]) == (False, False)
    assert [(stage.name, stage.status) for stage in result.stages] == [
        ("waypoint 2", "passed"),
        ("waypoint 4", "failed"),
        ("waypoint 6", "failed"),
        ("return", "passed"),
    ]
    assert result.diagnosis.stage == 1
    assert "waypoint 4" in result.diagnosis.summary


def test_the_autopilot_may_climb_to_return(tmp_path, site):
    log = log_through(tmp_path, [*CORNERS_M[:4], (0, 15, 60), (0, 0, 60)])
    assert skytwin.score(log, scene=site, reference=write(tmp_path, "a.plan", plan(SURVEY)))[
        0
    ].success


def test_home_is_where_the_log_took_off_and_not_where_it_was_planned(tmp_path, site):
    planned = plan(SURVEY, home=(*degrees(-30, -40), 93.0))
    log = log_through(tmp_path, CORNERS_M)
    assert skytwin.score(log, scene=site, reference=write(tmp_path, "a.plan", planned))[0].success


def test_a_mission_through_a_building_collides(tmp_path):
    site = write_site(
        tmp_path, samples.box((-9, -9, -1), (60, 60, 0)), samples.box((25, 6, 0), (35, 9, 40))
    )
    result = skytwin.fly(
        site, write(tmp_path, "a.plan", plan(SURVEY)), out=tmp_path / "out", interface=TINY_CAMERA
    )
    assert result.diagnosis.cause == "collision"
    assert [stage.status for stage in result.stages[:2]] == ["passed", "failed"]


@pytest.mark.parametrize("save", [plan, wpl])
def test_jumps_circles_and_a_landing_are_flown_as_an_autopilot_would(tmp_path, save):
    items = [
        item(22, up_m=10),
        item(16, 20, 0, 10),
        item(16, 20, 20, 0),
        item(177, frame=2, params=(2, 1, 0, 0)),
        item(18, 20, 40, 10, params=(0.25, 0, 5, 0)),
        item(21, 0, 40),
    ]
    path = write(tmp_path, "mission", save(items))
    assert read_mission(path).items[3].params[:2] == (1, 1)
    over_m = [(0, 0), (20, 0), (20, 20), (20, 0), (20, 20), (15, 40), (0, 40)]
    expected_m = np.array([*((x, y, 10) for x, y in over_m), (0, 40, 0)])
    assert corners_m(skytwin.read_episode(path).task.route) == pytest.approx(expected_m, abs=0.01)


def test_a_landing_pattern_is_an_approach_and_a_landing(tmp_path):
    content = json.loads(plan([item(22, up_m=30)]))
    pattern = {"type": "ComplexItem", "complexItemType": "vtolLandingPattern"}
    pattern["landingApproachCoordinate"] = [*degrees(50, 0), 20]
    pattern["landCoordinate"] = [*degrees(50, 40), 0]
    content["mission"]["items"].append(pattern)
    route = skytwin.read_episode(write(tmp_path, "a.plan", json.dumps(content))).task.route
    expected_m = np.array([(0, 0, 30), (50, 0, 20), (50, 40, 20), (50, 40, 0)])
    assert corners_m(route) == pytest.approx(expected_m, abs=0.01)


def test_a_suite_flies_missions(tmp_path, site):
    for name in ("survey.plan", "heights.csv"):
        write(tmp_path, name, ROUTES[name])
    write(tmp_path, "own.toml", 'route = "survey.plan"\nsplit = "unseen"')
    text = f'scene = "{site}"\n[[tasks]]\npath = ["*.plan", "heights.csv", "own.toml"]\n'
    arguments = ["eval", write(tmp_path, "suite.toml", text), "--out", tmp_path / "run"]
    done = CliRunner().invoke(app, [*map(str, arguments), "--workers", "1"])
    assert done.exit_code == 0, done.output
    results = skytwin.score(tmp_path / "run")
    assert [(r.success, r.split) for r in results] == [(True, None), (True, None), (True, "unseen")]


SCAN = {"type": "ComplexItem", "complexItemType": "StructureScan"}
REFUSED = {
    "line 3: a mission item is twelve numbers": wpl(SURVEY).replace("\t22\t", "\tup\t"),
    "item 1: .*waypoints of this `StructureScan`": json.dumps(
        {"fileType": "Plan", "mission": {"items": [SCAN]}}
    ),
    "waypoint 2 lacks a part": "x,y,z\n0,0,9\n,5,9\n9,9,9\n",
    "has no waypoint": plan([item(20)]),
    "all in one place": plan([item(16, 5, 5, 10)]),
    "its frame is 1": plan([item(16, 5, 5, 10, frame=1)]),
    "a jump goes to item 9": wpl([item(177, params=(9, 1, 0, 0))]),
    "20,000 waypoints, the limit": wpl([item(16, 5, 5, 9), item(177, params=(1, 1e9, 0, 0))]),
    "4.9 km from the scene site": plan([item(16, 5000, y, 10) for y in (0, 20)]),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_mission_that_cannot_be_flown_says_why(tmp_path, site, message):
    with pytest.raises(skytwin.SkyTwinError, match=message):
        skytwin.fly(site, write(tmp_path, "mission", REFUSED[message]), out=tmp_path / "out")


@pytest.mark.parametrize(
    ("name", "items", "legs", "last"),
    [
        ("qgroundcontrol_sample.plan", 6, 4, (47.39827842, 8.54560824, 50)),
        ("mission_planner_sample.txt", 4, 3, (47.3977883, 8.5453958, 15)),
    ],
)
def test_a_public_mission_has_its_known_waypoints(data, name, items, legs, last):
    episode = skytwin.read_episode(data / "public/mission" / name)
    route, frame = episode.task.route, episode.metadata.log.origin.frame
    assert (len(episode.mission.items), len(route.stages)) == (items, legs)
    assert frame.geodetic(corners_m(route)[-2])[:2] == pytest.approx(last[:2], abs=1e-8)
    assert route.positions_m[:, 2] == pytest.approx(last[2])
    assert route.positions_m[-1] == pytest.approx(route.positions_m[0])


def test_a_real_px4_flight_follows_the_mission_that_its_setpoints_give_away(tmp_path, data):
    log = data / "logs/real_mission_return_v1.9.ulg"
    sent = ULog(str(log), ["position_setpoint_triplet"]).data_list[0].data
    places = list(dict.fromkeys(zip(sent["current.lat"], sent["current.lon"], strict=True)))
    items = [(16, 3, [0, 0, 0, 0, *place, 10]) for place in places[:6]]
    mission = write(tmp_path, "a.waypoints", wpl([*items, item(20)], home=(*places[-1], 0)))
    (result,) = skytwin.score(log, reference=mission)
    assert [stage.status for stage in result.stages] == ["passed"] * 6
