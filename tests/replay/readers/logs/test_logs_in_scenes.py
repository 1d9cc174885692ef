"""Placing a log, judging it against a reference, and finding it among other files."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

import skytwin
from skytwin.cli.main import app
from skytwin.cli.options import inputs
from skytwin_core.geometry.georeference import Georeference
from skytwin_core.geometry.transforms import Pose
from skytwin_replay.episode.mcap import schema
from skytwin_replay.episode.mcap.recorder import Recorder
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_scene.scene_file import SceneFile
from skytwin_viewer.model.episode.observations import images_at
from tests.support.files.logs import (
    HOME,
    T_S,
    Tlog,
    enu_m,
    episodes_at,
    ned_m,
    px4_topics,
    write_ulog,
)
from tests.support.scenes.yard import route_task, search_task, write_yard

# The log's origin is at (5, -30) in this map, which counts its heights from another datum.
CRS = f"+proj=aeqd +lat_0={HOME[0]} +lon_0={HOME[1]} +datum=WGS84"
GEOREFERENCE = Georeference(CRS, (-5.0, 30.0, HOME[2] + 47))


@pytest.fixture(scope="module")
def yard(tmp_path_factory):
    return write_yard(tmp_path_factory.mktemp("yard")).source


@pytest.fixture
def site(tmp_path):
    write_yard(tmp_path / "site")
    return georeferenced(tmp_path / "site", GEOREFERENCE)


@pytest.fixture
def log(tmp_path):
    return write_ulog(tmp_path / "flight.ulg")


def georeferenced(folder, georeference):
    SceneFile(name="site", mesh="mesh.ply", georeference=georeference).write(folder / "scene.toml")
    return str(folder)


def replay_of(path, scene, **options):
    return inputs.open_runs([[path]], ScoringConfig(), scene=scene, **options)[0].replay(0)


def write_episode(path, task, scene=None):
    recorder = Recorder(path, schema.EpisodeHeader(schema.StoredTask.of(task), scene_source=scene))
    for row in range(len(task.route)):
        recorder.pose("true", row, Pose.level(task.route.positions_m[row], 0))
    recorder.close()
    return path


def command(*arguments):
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output


def test_gps_places_a_flight_and_the_ground_fixes_its_height(log, site):
    replay, shift_m = replay_of(log, site), np.array([5, -30, 0])
    assert replay.episode.estimated.positions_m == pytest.approx(enu_m() + shift_m, abs=0.01)
    assert "Moved 47.0 m up" in replay.analysis.notes[0]
    assert replay.analysis.metrics["collision"] is False
    assert replay.analysis.diagnosis.findings == ()
    assert replay.episode.scored_span_s == pytest.approx((2.8, 21.2))


def test_a_flight_from_elsewhere_is_refused_with_the_remedy(tmp_path, site):
    path = write_ulog(tmp_path / "far.ulg", px4_topics(home=(48.0, 8.0, 0.0)))
    with pytest.raises(skytwin.SkyTwinError, match=r"flew 111\.1 km from the scene site.*origin="):
        skytwin.score(path, scene=site)


def test_an_origin_and_a_heading_send_it_into_the_wall(log, yard):
    replay = replay_of(log, yard, origin="10,0", heading=90)
    assert replay.episode.estimated.positions_m[-1] == pytest.approx([30, 0, 0])
    assert replay.episode.estimated.yaw_rad == pytest.approx(-np.pi / 2)
    assert replay.analysis.sweep.contact.t_s == pytest.approx(7 + 9.5 / 2, abs=0.01)
    assert (replay.analysis.success, replay.analysis.diagnosis.cause) == (False, "collision")


def test_a_fall_is_no_landing(tmp_path, yard):
    fallen_m = ned_m()
    fallen_m[:, 2] = np.interp(T_S, [2, 7, 17, 18], [0, -5, -5, 0])
    (result,) = skytwin.score(write_ulog(tmp_path / "fall", px4_topics(fallen_m)), scene=yard)
    assert result.diagnosis.cause == "collision"
    assert "no georeference" in result.notes[0]


@pytest.mark.parametrize("kind", ["ulog", "tlog"])
def test_an_estimate_that_jumps_through_a_wall_is_no_collision(tmp_path, yard, kind):
    hover_m = ned_m() * [0, 0, 1] + np.outer(T_S >= 12, [0, 7, 0])
    if kind == "ulog":
        write_ulog(tmp_path / "log", px4_topics(hover_m, xy_reset_counter=(T_S >= 12) * 1))
    else:
        Tlog().fly(hover_m).write(tmp_path / "log")
    (result,) = skytwin.score(tmp_path / "log", scene=yard, origin=(17, 0))
    (reset,) = (event for event in episodes_at(tmp_path / "log")[0].events if event.kind == "reset")
    assert (reset.t_s, reset.text) == (12, "position by 7.0 m")
    assert (result.metrics["collision"], result.diagnosis.layer) == (False, "estimator")
    assert "jumped 7.0 m at 12.0 s" in result.diagnosis.summary


def test_its_camera_is_rendered_on_demand_and_never_called_a_recording(log, yard):
    replay = replay_of(log, yard, origin="0,0,0", camera_pitch=-90)
    seen = images_at(replay.episode, replay.scene, 10.0)
    assert (replay.episode.frames, seen.exact) == ((), False)
    assert seen.images["assumed_camera"].shape == (270, 480, 3)
    camera = replay.episode.mounts[0].camera_at(replay.episode.flown.pose_at(10.0))
    assert replay.scene.mesh.depth_m(camera) == pytest.approx(5, abs=1e-3)


def test_a_cached_result_is_never_that_of_another_setup(tmp_path, log, site, yard):
    def clearance_m(**options):
        return skytwin.score(log, **options)[0].metrics["min_clearance_m"]

    assert clearance_m(scene=yard) > 0.5
    assert clearance_m() is None
    assert clearance_m(scene=yard, origin=(10, 0)) > 0.5
    assert clearance_m(scene=yard, origin=(10, 0), heading=90) < 0.5
    assert clearance_m(scene=site) > 0.5
    georeferenced(tmp_path / "site", replace(GEOREFERENCE, origin_m=(-20.5, 20.0, 400.0)))
    assert clearance_m(scene=site) < 0.5


@pytest.mark.parametrize(("z_m", "success"), [(5, True), (12, False)])
def test_a_reference_brings_its_task_and_its_scene(tmp_path, log, site, z_m, success):
    task = route_task([(5, y, z_m) for y in range(-30, -9)])
    reference = write_episode(tmp_path / "planned.mcap", task, site)
    (result,), (planned,) = skytwin.score(log, reference=reference), skytwin.score(reference)
    assert (result.success, result.key) == (success, planned.key)
    if result.success:
        assert result.metrics["avg_tcr"] == 1
        assert result.duration_s == pytest.approx(10, abs=0.7)


def test_another_log_is_a_reference_even_from_another_origin(tmp_path, log):
    north = (HOME[0] + np.degrees(50 / 6_371_000), *HOME[1:])
    again = write_ulog(tmp_path / "again.ulg", px4_topics(ned_m() - [50, 0, 0], north))
    (result,) = skytwin.score(again, reference=log)
    assert (result.metrics["avg_tcr"], result.diagnosis.cause) == (1, "none")


def test_a_plan_with_no_heading_judges_none(tmp_path, log):
    (tmp_path / "plan.csv").write_text("x,y,z\n0,0,5\n0,20,5\n")
    (result,) = skytwin.score(log, reference=tmp_path / "plan.csv")
    assert (result.metrics["avg_tcr"], result.diagnosis.cause) == (1, "none")
    (tmp_path / "plan.csv").write_text("x,y,z\n0,0,5\n20,0,5\n")
    assert skytwin.score(log, reference=tmp_path / "plan.csv")[0].success is False


def test_a_search_is_a_reference(tmp_path, log, yard):
    reference = write_episode(tmp_path / "search.mcap", search_task(), yard)
    (result,) = skytwin.score(log, reference=reference, origin=(6, -17))
    assert (result.success, result.metrics["dts_m"]) == (True, pytest.approx(1.2))


def test_a_log_with_no_fix_fails_its_reference_by_its_estimator(tmp_path, log, yard):
    blind = write_ulog(tmp_path / "blind.ulg", px4_topics(xy_valid=False))
    command("score", blind, log, "--reference", log, "--scene", yard, "--json", tmp_path / "o.json")
    first, second = json.loads((tmp_path / "o.json").read_text())["episodes"]
    assert (first["success"], first["diagnosis"]["layer"]) == (False, "estimator")
    assert (first["metrics"]["collision"], second["success"]) == (None, True)


def test_a_generated_task_is_a_reference(log, yard):
    first, second = (skytwin.score(log, scene=yard, reference=f"landing#{n}")[0] for n in (0, 1))
    assert (first.task, first.success) == ("landing", False)
    assert first.key != second.key


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"origin": (1,)}, "origin= takes"),
        ({"origin": "a,b"}, "origin= takes"),
        ({"heading": np.nan}, "heading= takes"),
        ({"reference": "orbit-h"}, "Pass scene="),
        ({"reference": "gone.mcap"}, "no such file"),
    ],
)
def test_an_option_that_cannot_be_used_is_named(log, options, message):
    with pytest.raises(skytwin.SkyTwinError, match=message):
        skytwin.score(log, **options)


def test_by_products_beside_episodes_count_only_when_named(tmp_path, log, caplog):
    write_episode(tmp_path / "flight.mcap", route_task([(0, 0, 5), (1, 0, 5)]))
    (tmp_path / "losses.csv").write_text("epoch,loss\n1,0.5\n")
    (tmp_path / "broken.csv").write_text("t,x,y,z\n0,one,2,3\n")
    (tmp_path / "track.csv").write_text("t,x,y,z\n0,1,2,3\n")
    backup = shutil.copy(tmp_path / "flight.mcap", tmp_path / "older.bak")
    assert [result.path for result in skytwin.score(tmp_path)] == [str(tmp_path / "flight.mcap")]
    assert "Skipped" not in caplog.text
    assert len(skytwin.score(tmp_path, log, tmp_path / "track.csv", backup)) == 4


@pytest.mark.parametrize("suffix", [".csv", ".mcap"])
def test_an_export_reads_back_where_it_was_placed(tmp_path, log, site, suffix):
    copy, placing = tmp_path / f"copy{suffix}", ("--origin", "10,0", "--heading", 90)
    command("export", log, "--scene", site, *placing, "--to", copy)
    original, again = replay_of(log, site, origin="10,0", heading=90), replay_of(copy, site)
    for column in ("t_s", "positions_m", "yaw_rad"):
        expected = getattr(original.episode.flown, column)
        assert getattr(again.episode.flown, column) == pytest.approx(expected, abs=1e-5)
    assert again.analysis.diagnosis.summary == original.analysis.diagnosis.summary


def test_compare_pairs_logs_by_their_reference(tmp_path, log):
    short = write_ulog(tmp_path / "short.ulg", px4_topics(ned_m() * [0.3, 1, 1]))
    command("compare", log, short, "--reference", log, "--json", tmp_path / "out.json")
    runs = json.loads((tmp_path / "out.json").read_text())["runs"]
    assert [run["summary"]["failed"] for run in runs] == [0, 1]
