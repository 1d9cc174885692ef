"""The scene editor, driven by the actions that its page sends."""

import json
import shlex
import shutil

import numpy as np
import pytest
import shapely

from skytwin.cli.commands.scene import edit
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.tasks import generate_task
from skytwin_scene.annotations_edit import open_for_editing
from skytwin_scene.load import open_scene
from skytwin_scene.scene_file import SceneFile
from skytwin_scene.splats.data import Splats
from skytwin_scene.splats.formats.ply import write_ply
from skytwin_viewer.app.options import Options
from skytwin_viewer.editor import panels
from skytwin_viewer.editor.server import Editor
from skytwin_viewer.editor.state import EditorState
from tests.support.scenes.captures import sheet_m
from tests.support.scenes.splat_samples import splats_at
from tests.support.scenes.yard import write_yard

EYE_M = (-20, -50, 120)
ROOF_M = [(-11.5, 8.5, 4), (-6.5, 8.5, 4), (-6.5, 13.5, 4), (-11.5, 13.5, 4)]
ROAD_M = [(-60, -40, 0), (0, -40, 0), (50, -60, 0)]
FIELD_M = [(30, 20, 0), (80, 20, 0), (80, 80, 0), (30, 80, 0)]


@pytest.fixture
def yard(tmp_path):
    return EditorState(write_yard(tmp_path / "my yard"))


@pytest.fixture
def capture(tmp_path):
    """Splats alone, with no scale: ground at z = 0, a roof at z = 5, and haze over that."""
    flat = (0.7, 0.7, 0.02)
    ground = splats_at(sheet_m([-20, -20, 0], [40, 0, 0], [0, 40, 0]), flat)
    roof = splats_at(sheet_m([0, 0, 5], [8, 0, 0], [0, 8, 0]), flat)
    haze = splats_at([(2, -2, 15)], sigma_m=4, opacity=0.2)
    write_ply(tmp_path / "splats.ply", Splats.concatenate([ground, roof, haze]))
    SceneFile(splats="splats.ply", scaled=False).write(tmp_path / "scene.toml")
    return EditorState(open_for_editing(tmp_path))


def ray(point_m):
    return " ".join(map(str, [*EYE_M, *point_m]))


def click(state, tool, *points_m):
    state.apply("tool", tool)
    for point_m in points_m:
        state.apply("click", ray(point_m))


def mark(state, tool, name, *points_m):
    click(state, tool, *points_m)
    state.apply("finish")
    state.apply("name", f"{state.document.selected}:{name}")
    assert not state.failed, state.message
    return state.document.marks[state.document.selected]


def names(state):
    return [each["name"] for each in panels.listing(state)]


def saved(state):
    state.apply("save")
    assert not state.failed, state.message
    return open_scene(state.scene.source)


def main_stage_m(task):
    (stage,) = (stage for stage in task.route.stages if stage.main)
    return task.route.positions_m[stage.first : stage.last + 1, :2]


def test_tasks_are_generated_from_what_was_clicked(yard):
    mark(yard, "landmark", "wall", (20.5, 2, 12))
    mark(yard, "building", "hut", *ROOF_M)
    mark(yard, "road", "south lane", *ROAD_M)
    mark(yard, "region", "meadow", *FIELD_M)
    mark(yard, "object", "drain", (-40, 30, 0))
    yard.apply("describe", f"{yard.document.selected}:A grate: rusty.")
    scene = saved(yard)

    orbit = generate_task("orbit-h", scene, target="wall")
    assert "Circle the wall" in orbit.instruction
    assert np.linalg.norm(main_stage_m(orbit) - (20.5, 2), axis=1) == pytest.approx(20, abs=0.01)
    lap = shapely.Polygon(main_stage_m(generate_task("inspection-b", scene)))
    assert lap.contains(shapely.Polygon(ROOF_M))
    assert lap.centroid.distance(shapely.Point(-9, 11)) < 1
    along = shapely.LineString(main_stage_m(generate_task("inspection-r", scene)))
    assert along.hausdorff_distance(shapely.LineString(ROAD_M)) < 2
    sweep = shapely.LineString(main_stage_m(generate_task("mapping", scene)))
    assert shapely.Polygon(FIELD_M).buffer(1).contains(sweep)
    search = generate_task("semantic-goal", scene, target="drain", length="base")
    assert search.instruction == "A grate: rusty."
    # A goal is an anchor in the air beside the object.
    assert search.goal.position_m == pytest.approx((-40, 30, 1), abs=2)


def test_a_click_lands_on_the_first_surface_of_the_mesh(yard):
    behind_the_roof_m = np.add(EYE_M, 2 * np.subtract((-9, 11, 4), EYE_M))
    assert mark(yard, "landmark", "x", behind_the_roof_m).points_m == ((-9, 11, 4),)
    click(yard, "landmark", (500, 0, 0))
    assert "nothing there" in yard.message
    assert names(yard) == ["hut", "barrel", "x"]


def test_with_no_mesh_a_click_lands_on_the_splats_through_haze(capture):
    for point_m in [(4.3, 4.1, 5), (-10.2, 7.7, 0), (-19, -19, 0)]:
        (clicked_m,) = mark(capture, "landmark", "x", point_m).points_m
        assert clicked_m == pytest.approx(point_m, abs=0.1)
    click(capture, "landmark", (60, 0, 0))
    assert "nothing there" in capture.message


def test_two_clicks_and_a_distance_put_the_scene_and_its_marks_in_metres(capture):
    assert capture.document.tool == "scale"
    mark(capture, "landmark", "roof", (4, 4, 5))
    click(capture, "scale", (1, 1, 5), (2, 2, 5), (-15, -10, 0), (15, -10, 0))
    assert panels.now(capture)["measured"] == "30.0 units"
    capture.apply("scale", "75 m")
    scene = open_scene(capture.scene.source)
    assert scene.scaled
    assert scene.splats.bounds_m[:, 0] == pytest.approx([-50, 50], abs=0.1)
    assert scene.landmarks[0].position_m == pytest.approx((10, 10, 12.5), abs=0.2)
    assert (capture.changes, capture.past) == ([], [])
    centre_m = main_stage_m(generate_task("orbit-h", scene)).mean(axis=0)
    assert centre_m == pytest.approx((10, 10), abs=0.5)


@pytest.mark.parametrize("distance", ["", "ten", "0", "-3", "nan", "inf", "1,200", "1e30"])
def test_a_distance_that_gives_no_scale_writes_nothing(capture, distance):
    mark(capture, "landmark", "roof", (4, 4, 5))
    click(capture, "scale", (-15, -10, 0), (15, -10, 0))
    capture.apply("scale", distance)
    scene = open_scene(capture.scene.source)
    assert capture.failed
    assert (scene.scaled, scene.landmarks, len(capture.document.draft_m)) == (False, (), 2)


def test_undo_and_redo_walk_through_every_edit_even_past_a_save(yard):
    mark(yard, "road", "lane", *ROAD_M)
    yard.apply("select", "0")
    yard.apply("delete")
    assert [each.name for each in saved(yard).places] == ["barrel"]
    for expected in (["hut", "barrel", "lane"], ["hut", "barrel", "road 1"], ["hut", "barrel"]):
        yard.apply("undo")
        assert names(yard) == expected
    yard.apply("undo")
    assert len(yard.document.draft_m) == 2
    for _ in range(3):
        yard.apply("redo")
    scene = saved(yard)
    assert [each.name for each in scene.places + scene.outlines] == ["hut", "barrel", "lane"]
    assert yard.changes == []


def test_a_dragged_point_moves_and_its_mark_keeps_the_rest(yard):
    before = yard.scene.objects[0]
    yard.apply("move", f"1:0:{ray((5, -5, 0))}")
    (after,) = saved(yard).objects
    assert after.position_m == (5, -5, 0)
    assert (after.category, after.description) == (before.category, before.description)


def test_an_outline_that_no_task_could_follow_stays_a_draft(yard):
    a, b, c, d = FIELD_M
    click(yard, "region", a, b, b)
    yard.apply("finish")
    assert "at least 3 points" in yard.message
    yard.apply("delete")
    click(yard, "region", d, c)
    yard.apply("save")
    assert "crosses itself" in yard.message
    assert yard.document.draft_m == (a, b, d, c)


def test_saving_shows_what_was_added_on_disk_meanwhile(yard):
    other = EditorState(open_scene(yard.scene.source))
    mark(other, "landmark", "theirs", (0, 0, 0))
    mark(yard, "landmark", "mine", (1, 0, 0))
    saved(other)
    assert [each.name for each in saved(yard).landmarks] == ["hut", "theirs", "mine"]
    assert "theirs" in names(yard)


def test_the_offered_flight_comes_with_what_would_spoil_it(yard, capture):
    for state, name, caveat in [
        (yard, "mast", ""),
        (yard, "Hut", "either"),
        (capture, "a", "scale"),
    ]:
        mark(state, "landmark", name, (0, 0, 0))
        said = panels.now(state)["selected"]["caveat"]
        assert caveat in said if caveat else not said


def test_a_name_stays_text_in_the_file_and_in_the_offered_command(yard):
    name = "<b>$(date) 'x\": 水塔"
    mark(yard, "landmark", f" {name}\n\x1b\ud800", (0, 0, 0))
    assert saved(yard).landmarks[-1].name == name
    words = shlex.split(panels.now(yard)["selected"]["command"])
    options = dict(zip(words[2::2], words[3::2], strict=False))
    task = generate_task(
        options["--task"], open_scene(options["--scene"]), target=options["--target"]
    )
    assert name in task.instruction


@pytest.mark.parametrize(
    "action",
    ["name 0: ", "name 9:x", f"name 0:{'x' * 501}", "click 1 2 nan 4 5 6", "move 0:7:", "tool ?"],
    ids=lambda action: action[:12],
)
def test_a_bad_action_changes_nothing(yard, action):
    before = yard.document
    yard.apply(*action.split(" ", 1))
    assert yard.failed
    assert yard.document == before


def test_outlines_of_too_few_points_in_a_file_can_be_shown_and_deleted(tmp_path):
    outlines = [{"name": "x", "kind": "region", "points_m": [(0, 0, 0)] * n} for n in range(3)]
    SceneFile(outlines=outlines).write(tmp_path / "scene.toml")
    state = EditorState(open_scene(tmp_path))
    for number in range(3):
        state.apply("select", str(number))
        assert json.loads(json.dumps(panels.now(state)))["selected"]["id"] == number
        state.apply("delete")
    assert saved(state).outlines == ()
    with pytest.raises(SkyTwinError, match="nothing to click on"):
        Editor(state.scene, Options(port=0))


def test_the_first_ctrl_c_keeps_unsaved_work(yard, monkeypatch, capsys):
    editors, presses = [], []

    def press_ctrl_c(seconds):
        presses.append(seconds)
        if len(presses) == 1:
            mark(editors[0].state, "landmark", "mast", (0, 0, 0))
        raise KeyboardInterrupt

    monkeypatch.setattr(
        "skytwin.cli.view_server.announce", lambda editor, *_: editors.append(editor)
    )
    monkeypatch.setattr(edit, "sleep", press_ctrl_c)
    scene = edit.run_editor(yard.scene.source, port=0)
    assert len(presses) == 2
    assert [each.name for each in scene.landmarks] == ["hut"]
    assert f"Saving writes {yard.scene.source}." in capsys.readouterr().out


@pytest.mark.parametrize(("tool", "expected"), [("road", 3), ("region", 3), ("scale", 1)])
def test_ctrl_c_warns_of_an_unfinished_outline_each_time_it_has_grown(
    yard, monkeypatch, tool, expected
):
    editors, presses = [], []

    def press_ctrl_c(seconds):
        presses.append(seconds)
        if len(presses) < 3:
            click(editors[0].state, tool, ROAD_M[len(presses)])
        raise KeyboardInterrupt

    monkeypatch.setattr(
        "skytwin.cli.view_server.announce", lambda editor, *_: editors.append(editor)
    )
    monkeypatch.setattr(edit, "sleep", press_ctrl_c)
    edit.run_editor(yard.scene.source, port=0)
    assert len(presses) == expected
    assert panels.now(editors[0].state)["unsaved"] == (tool != "scale")


def rescale(state):
    click(state, "scale", (-5, -5, 0), (-10, -5, 0))
    state.apply("scale", "6")
    assert not state.failed, state.message


@pytest.mark.parametrize("opened", ["backup.ply", "the folder", "its splats"])
def test_rescaling_deletes_only_what_the_same_editor_wrote(capture, tmp_path, opened):
    rescale(capture)
    ours = capture.scene.splats_path
    shutil.copy(ours, tmp_path / "backup.ply")
    before = {path: path.read_bytes() for path in tmp_path.glob("*.ply")}
    source = {"the folder": tmp_path, "its splats": ours}.get(opened, tmp_path / opened)
    state = EditorState(open_for_editing(source))
    name = state.scene.splats_path.name
    rescale(state)
    assert state.message.endswith(f"no longer used: {name}")
    rescale(state)
    assert {*tmp_path.glob("*.ply")} == {*before, state.scene.splats_path}
    assert all(path.read_bytes() == content for path, content in before.items())


def test_an_import_keeps_no_unscaled_copy(capture, tmp_path):
    state = EditorState(capture.scene, just_imported=True)
    rescale(state)
    assert [*tmp_path.glob("*.ply")] == [state.scene.splats_path]
