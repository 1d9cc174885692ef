"""A thin wall at x = 5, that the splats, the mesh, both or neither have."""

import numpy as np
import pytest

from skytwin_core.geometry.transforms import Pose
from skytwin_replay.episode.scene_resolver import SceneResolver
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.readers.base import LoadOptions
from skytwin_replay.runs import run as run_module
from skytwin_replay.runs.run import load_run
from skytwin_scene.consistency import optional_splats
from skytwin_scene.load import open_scene
from skytwin_scene.meshing import add_derived_mesh
from skytwin_scene.splats.data import Splats
from skytwin_scene.splats.formats.ply import write_ply
from tests.support.samples import start_recording
from tests.support.scenes.sheets import GROUND, WALL, mesh_of, splats_on, write_scene
from tests.support.scenes.splat_samples import splats_at
from tests.support.scenes.yard import route_task

THROUGH = [(4, 0, 3), (6, 0, 3)]


def record(folder, path_m=THROUGH, reset=False):
    """A pose each second."""
    recorder = start_recording(folder / "flight.mcap", route_task(path_m))
    for t_s, position_m in enumerate(np.array(path_m, float)):
        recorder.pose("estimated", t_s, Pose.level(position_m, 0), reset=reset and t_s == 1)
        recorder.step(t_s, t_s)
    recorder.end(t_s, "stop")
    recorder.close()


def load(folder):
    return load_run(
        [folder / "flight.mcap"],
        LoadOptions(SceneResolver(folder), rules=ScoringConfig(body_radius_m=0.3)),
    )


def scored(folder, seen, meshed, **flight):
    write_scene(folder, splats_on(*seen), mesh_of(*meshed) if meshed else None)
    record(folder, **flight)
    return load(folder).results[0]


def warnings(result):
    return [finding for finding in result.diagnosis.findings if finding.kind == "through_splats"]


def test_a_thin_wall_between_two_samples_is_hit_and_the_policy_blamed(tmp_path):
    result = scored(tmp_path, [GROUND, WALL], [GROUND, WALL])
    contact = load(tmp_path).replay(0).analysis.sweep.contact
    assert (contact.centre_m[0], contact.t_s) == pytest.approx((4.7, 0.35), abs=1e-3)
    assert (result.diagnosis.cause, result.diagnosis.layer) == ("collision", "policy")
    assert not warnings(result)


def test_the_same_wall_with_no_mesh_leaves_collisions_unchecked(tmp_path):
    result = scored(tmp_path, [GROUND, WALL], [GROUND])
    (warning,) = warnings(result)
    assert warning.t_s == pytest.approx(0.5, abs=0.1)
    assert "splats that have no mesh" in warning.text
    assert result.metrics["collision"] is result.success is None
    assert result.why_unchecked == "The flight passes through splats that have no mesh."


def test_splats_that_stand_a_little_out_of_their_mesh_leave_a_flight_judged(tmp_path):
    bush = splats_at(
        [(5, y, z) for y in (-0.2, 0, 0.2) for z in (1.3, 1.5, 1.7)], 0.2, opacity=0.99
    )
    write_scene(tmp_path, Splats.concatenate([splats_on(GROUND), bush]), mesh_of(GROUND))
    record(tmp_path, path_m=[(4, 0, 1.5), (6, 0, 1.5)])
    (result,) = load(tmp_path).results
    assert warnings(result)
    assert result.metrics["collision"] is False


def test_with_no_mesh_at_all_collisions_are_not_checked(tmp_path):
    result = scored(tmp_path, [GROUND, WALL], None)
    assert result.metrics["collision"] is result.success is None
    assert "not checked" in result.diagnosis.summary
    assert "no collision" not in result.diagnosis.summary


def test_a_derived_mesh_catches_the_wall(tmp_path):
    scored(tmp_path, [GROUND, WALL], None)
    add_derived_mesh(open_scene(tmp_path), 0.5)
    replay = load(tmp_path).replay(0)
    assert 4.55 < replay.analysis.sweep.contact.centre_m[0] <= 4.7
    assert replay.analysis.diagnosis.layer == "policy"


def test_a_wall_that_cannot_be_seen_is_the_scenes_fault(tmp_path):
    diagnosis = scored(tmp_path, [GROUND], [GROUND, WALL]).diagnosis
    assert (diagnosis.cause, diagnosis.layer) == ("collision", "scene")
    assert "nothing is visible there" in diagnosis.summary


def test_passing_by_skimming_jumping_and_floaters_give_no_warning(tmp_path):
    beside, skimming = [(4.4, -3, 3), (4.4, 3, 3)], [(-9, 5, 0.31), (9, 5, 0.31)]
    for flight in ({"path_m": beside}, {"path_m": skimming}, {"reset": True}):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        assert not warnings(scored(folder, [GROUND, WALL], [GROUND], **flight))
    floater = splats_at([(5, 0, 3)], sigma_m=0.3, opacity=0.99)
    write_scene(tmp_path, Splats.concatenate([splats_on(GROUND), floater]), mesh_of(GROUND))
    record(tmp_path)
    assert not warnings(load(tmp_path).results[0])


def test_a_result_is_cached_until_the_splats_change(tmp_path, monkeypatch):
    first = scored(tmp_path, [GROUND], [GROUND, WALL])
    with monkeypatch.context() as patch:
        patch.setattr(run_module, "analyse", None)
        assert load(tmp_path).results[0] == first
    write_ply(tmp_path / "splats.ply", splats_on(GROUND, WALL))
    assert load(tmp_path).results[0].diagnosis.layer == "policy"


def test_many_splats_are_consulted_only_once_something_has_indexed_them(tmp_path, monkeypatch):
    monkeypatch.setattr(optional_splats, "MAX_SPLATS_TO_INDEX", 100)
    monkeypatch.setenv("SKYTWIN_CACHE", str(tmp_path / "cache"))
    result = scored(tmp_path, [GROUND], [GROUND, WALL])
    assert result.diagnosis.layer == "policy"
    assert any("skytwin scene check" in note for note in result.notes)
    assert not (tmp_path / "cache/splats").exists()
    assert open_scene(tmp_path).splats
    assert load(tmp_path).results[0].diagnosis.layer == "scene"


def test_a_damaged_splat_file_is_only_a_note(tmp_path):
    scored(tmp_path, [GROUND], [GROUND, WALL])
    (tmp_path / "splats.ply").write_bytes((tmp_path / "splats.ply").read_bytes()[:1000])
    (result,) = load(tmp_path).results
    assert (result.diagnosis.cause, result.diagnosis.layer) == ("collision", "policy")
    assert any("splats.ply" in note for note in result.notes)
