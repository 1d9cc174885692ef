"""When "no collision" can be believed. Each answer follows from how its scene is built."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import trimesh

import skytwin
from skytwin_replay.analysis.analyse import analyse
from skytwin_replay.analysis.collisions import reasons
from skytwin_replay.episode.episode import Episode, Event
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.episode.task import Task
from skytwin_replay.episode.trajectory import Trajectory
from skytwin_scene.mesh.collision import Mesh
from tests.support.commands import skytwin as command
from tests.support.exporting import export
from tests.support.scenes.yard import WALL_X_M, write_yard

ELSEWHERE, BEYOND, UNDER, INSIDE, IN_HOLE = reasons.UNCOVERED.values()


def box(low_m, high_m):
    return trimesh.creation.box(bounds=[low_m, high_m])


def sheet(x_m, y_m, z_m=0.0, slope=0.0):
    corners = [(x, y, z_m + slope * x) for x in x_m for y in y_m]
    return trimesh.Trimesh(corners, [(0, 2, 3), (0, 3, 1)])


def mesh_of(*parts, flipped=False, scale=1.0, shift_m=0.0):
    whole = trimesh.util.concatenate(parts)
    faces = np.array(whole.faces[:, ::-1] if flipped else whole.faces, order="C")
    return Mesh(np.array(whole.vertices) * scale + shift_m, faces)


def inverted(part):
    return trimesh.Trimesh(part.vertices, part.faces[:, ::-1])


def walls_and_roof(half_m):
    """Each is a thin solid, as in a mesh that is derived from splats."""
    low_m, high_m = np.array([-half_m, -half_m, 0.0]), np.array([half_m, half_m, 4.0])
    steps_m = np.diag(high_m - low_m - 0.2)
    far = [box(low_m + step_m, high_m) for step_m in steps_m]
    return far + [box(low_m, high_m - step_m) for step_m in steps_m[:2]]


GROUND, HALL = sheet((-100, 100), (-100, 100)), box((20, -15, 0), (60, 15, 14))
DECK, ROOM = box((-8, -40, 9), (8, 40, 10)), box((-6, -4, 0), (6, 4, 3))
TOWN = mesh_of(GROUND, HALL, DECK)
BANKS = [sheet(x_m, (-100, 100)) for x_m in ((-100, -30), (30, 100))]
LAKE = [*BANKS, sheet((-30, 30), (-100, -60)), sheet((-30, 30), (60, 100))]
IN_HALL, IN_ROOM = [(30, 0, 6), (50, 5, 6)], [(-4, 0, 1.5), (4, 1, 1.5)]
PAST_HALL = [(-60, 60, 8), (70, 60, 8)]


def along(corners_m, rows=100):
    shares = np.linspace(0, len(corners_m) - 1, rows)
    axes = np.transpose(corners_m)
    return np.column_stack([np.interp(shares, range(len(corners_m)), axis) for axis in axes])


def judged(mesh, positions_m, events=()):
    track = Trajectory.level(
        np.arange(len(positions_m)) / 5, positions_m, np.zeros(len(positions_m))
    )
    return analyse(Episode(Path(), Task(), true=track, events=events), mesh, ScoringConfig())


@pytest.mark.parametrize(
    ("mesh", "corners_m", "reason"),
    [
        (mesh_of(GROUND, HALL, shift_m=(400, 0, 0)), PAST_HALL, ELSEWHERE),
        (mesh_of(HALL, shift_m=(3e5, 5e6, 0)), PAST_HALL, ELSEWHERE),
        (mesh_of(GROUND, HALL, shift_m=(0, 0, -9000)), PAST_HALL, ELSEWHERE),
        (mesh_of(GROUND, HALL, scale=0.01), [(0, 0, 20), (9, 0, 20)], BEYOND),
        (mesh_of(GROUND, HALL, scale=100), PAST_HALL, reasons.OVERSIZED),
        (Mesh(TOWN.vertices_m[:, [1, 2, 0]].copy(), TOWN.faces), PAST_HALL, reasons.ON_ITS_SIDE),
        (TOWN, [(0, 60, 8), (0, 130, 8), (-20, 60, 8)], BEYOND),
        (mesh_of(*BANKS), [(-60, 0, 5), (60, 0, 5)], BEYOND),
        (TOWN, [(-60, 60, -3), (60, 60, -3)], UNDER),
        (TOWN, [(-60, 60, -30), (60, 60, 30)], UNDER),
        (mesh_of(sheet((-99, 99), (-99, 99), slope=0.4)), [(20, 0, 2), (60, 0, 2)], UNDER),
        (
            mesh_of(sheet((-99, 99), (-99, 99), slope=0.1), flipped=True),
            [(40, 0, 1), (60, 0, 1)],
            UNDER,
        ),
        (mesh_of(box((-99, -99, -1), (99, 99, 0))), [(0, 0, -4), (9, 0, -4)], UNDER),
        (mesh_of(box((-99, -99, -30), (99, 99, 0))), [(0, 0, -4), (9, 0, -4)], INSIDE),
        (TOWN, IN_HALL, INSIDE),
        (mesh_of(sheet((10, 70), (-30, 30)), HALL), IN_HALL, INSIDE),
        (mesh_of(GROUND, HALL, box((19, -16, 7), (61, 16, 16))), IN_HALL, INSIDE),
        (replace(mesh_of(GROUND, *walls_and_roof(6)), derived=True), IN_ROOM, INSIDE),
        (TOWN, IN_HALL[:1] * 2, INSIDE),
        (mesh_of(GROUND, HALL, flipped=True), IN_HALL, INSIDE),
        (mesh_of(box((-4, -4, 0), (4, 4, 30))), [(0, 0, 5), (0, 0, 20)], INSIDE),
    ],
)
@pytest.mark.parametrize("rows", [3, 400])
def test_a_flight_that_the_mesh_does_not_cover_is_not_judged(mesh, corners_m, reason, rows):
    analysis = judged(mesh, along(corners_m, rows))
    assert analysis.why_unchecked == reason
    unknown = ["collision", "min_clearance_m", "holds", "landed", "run_out_m"]
    assert analysis.metrics == dict.fromkeys(unknown)
    assert "no collision" not in analysis.diagnosis.summary


@pytest.mark.parametrize(
    ("mesh", "corners_m"),
    [
        (TOWN, PAST_HALL),
        (TOWN, [(0, 0, 900), (120, 0, 900)]),
        (TOWN, [(-30, 0, 4), (12, 0, 4)]),
        (TOWN, [(0, -9, 7), (0, 9, 7)]),
        (mesh_of(GROUND, sheet((-8, 8), (-40, 40), 9)), [(0, -9, 7), (0, 9, 7)]),
        (mesh_of(*LAKE), [(-60, 0, 5), (60, 0, 5)]),
        (mesh_of(*LAKE, box((-40, -5, 9), (40, 5, 10))), [(0, -30, 4), (0, 30, 4)]),
        (mesh_of(ROOM), IN_ROOM),
        (mesh_of(inverted(ROOM)), IN_ROOM),
        (mesh_of(inverted(ROOM), inverted(box((7, -20, 0), (40, 20, 3)))), IN_ROOM),
        (mesh_of(GROUND, inverted(HALL)), IN_HALL),
        (mesh_of(GROUND, *walls_and_roof(6)), IN_ROOM),
        (replace(mesh_of(sheet((-6, 6), (-6, 6)), *walls_and_roof(6)), derived=True), IN_ROOM),
        (mesh_of(box((5, -10, 0), (5.1, 10, 12))), [(0, -30, 5), (0, 30, 5)]),
    ],
)
def test_a_flight_in_open_air_is_judged_wherever_that_is(mesh, corners_m):
    analysis = judged(mesh, along(corners_m))
    assert (analysis.metrics["collision"], analysis.why_unchecked) == (False, None)


def test_a_contact_counts_although_the_flight_also_leaves_the_mesh():
    assert judged(TOWN, along([(150, 0, 5), (40, 0, 5)])).metrics["collision"] is True


def test_a_finding_says_when_the_flight_left_the_mesh():
    (finding,) = judged(TOWN, along([(0, 60, 8), (0, 160, 8)], 101)).diagnosis.findings
    assert (finding.kind, finding.t_s) == ("unchecked", pytest.approx(42 / 5, abs=1))


@pytest.mark.parametrize(("until_s", "collision"), [(19.8, False), (5.0, None)])
def test_a_simulators_word_covers_only_the_flight_before_it(until_s, collision):
    analysis = judged(None, along(PAST_HALL), (Event(until_s, "no_contact"),))
    assert analysis.metrics["collision"] is collision


def test_a_float32_mesh_far_from_its_origin_is_too_coarse_for_a_small_body():
    shift_m = np.array([6e5, 5e6, 0])
    track = Trajectory.level(np.arange(100.0), along(PAST_HALL) + shift_m, np.zeros(100))
    episode, mesh = Episode(Path(), Task(), true=track), mesh_of(GROUND, shift_m=shift_m)
    assert (
        analyse(episode, mesh, ScoringConfig(body_radius_m=0.1)).why_unchecked == reasons.TOO_COARSE
    )
    assert analyse(episode, mesh, ScoringConfig()).metrics["collision"] is False


# Logs, in a yard whose wall runs from y = -10 to 10.


@pytest.fixture(scope="module")
def yard(tmp_path_factory):
    return write_yard(tmp_path_factory.mktemp("yard")).source


def scored(folder, scene, t_s, positions_m, **columns):
    table = np.column_stack([t_s, positions_m, *columns.values()])
    header = ",".join(["time", *"xyz", *columns])
    np.savetxt(folder / "log.csv", table, "%.4f", ",", header=header, comments="")
    return skytwin.score(folder / "log.csv", scene=scene)[0]


def beside_wall(rate_hz):
    t_s = np.arange(0, 20, 1 / rate_hz)
    return t_s, np.column_stack([0 * t_s + 12, 3 * t_s - 30, 0 * t_s + 6])


@pytest.mark.parametrize(
    ("rate_hz", "rows", "off_m"),
    [(10, [100], 30), (10, [99, 100, 101], 8.5), (1, [10], 12), (5, [0], 400), (5, [-1], 400)],
)
def test_bad_fixes_are_left_out(tmp_path, yard, rate_hz, rows, off_m):
    t_s, positions_m = beside_wall(rate_hz)
    positions_m[rows, 0] += off_m
    result = scored(tmp_path, yard, t_s, positions_m)
    assert (result.metrics["collision"], result.diagnosis.cause) == (False, "none")
    assert any(f"Left out {len(rows)} position" in note for note in result.notes)


def test_a_receiver_that_is_slower_than_its_logger_does_not_jump(tmp_path, yard):
    t_s = np.arange(0, 12, 0.1)
    positions_m = np.column_stack([6 * np.floor(t_s) - 40, 0 * t_s, 0 * t_s + 6])
    assert scored(tmp_path, yard, t_s, positions_m).diagnosis.summary.startswith("Hit a wall")


def test_a_bounce_off_a_wall_is_no_bad_fix(tmp_path, yard):
    t_s = np.arange(11.0)
    positions_m = np.column_stack([WALL_X_M - 0.2 - 12 * abs(t_s - 5), 0 * t_s, 0 * t_s + 6])
    assert scored(tmp_path, yard, t_s, positions_m).metrics["collision"] is True


@pytest.mark.parametrize("rate_hz", [1, 10])
@pytest.mark.parametrize(("z_m", "reason"), [(6, reasons.GAP), (60, None)])
def test_a_silence_is_not_swept_as_flown(tmp_path, yard, rate_hz, z_m, reason):
    t_s = np.arange(0, 30, 1 / rate_hz)
    t_s = t_s[(t_s < 11) | (t_s > 18)]
    result = scored(tmp_path, yard, t_s, np.column_stack([2 * t_s - 10, 0 * t_s, 0 * t_s + z_m]))
    assert result.why_unchecked == reason
    assert result.metrics["collision"] is (None if reason else False)


def test_an_estimate_that_is_lost_until_the_end_leaves_the_rest_unknown(tmp_path, yard):
    t_s, positions_m = beside_wall(5)
    assert scored(tmp_path, yard, t_s, positions_m, valid=t_s < 9).why_unchecked == reasons.GAP


@pytest.mark.parametrize(
    ("rate_hz", "jump_m", "before_s", "collision"),
    [(10, 0.03, 0.3, True), (1, 0.1, 0, True), (10, 3, 2, None), (10, 1, 5, True)],
)
def test_only_a_large_recent_reset_puts_a_contact_in_doubt(
    tmp_path, yard, rate_hz, jump_m, before_s, collision
):
    t_s = np.arange(0, 12, 1 / rate_hz)
    row = round((8 - before_s) * rate_hz)
    x_m = WALL_X_M + 8 * (t_s - 7.5) + jump_m * (t_s >= t_s[row])
    positions_m = np.column_stack([x_m, 0 * t_s, 0 * t_s + 6])
    result = scored(tmp_path, yard, t_s, positions_m, reset=t_s == t_s[row])
    assert result.metrics["collision"] is collision
    assert result.why_unchecked == (None if collision else reasons.AFTER_JUMP)


@pytest.mark.parametrize(
    ("parts", "corners_m", "collision"),
    [
        ([ROOM], [(-2, 0, 0), (-2, 0, 1.5), (2, 0, 1.5), (2, 0, 0)], False),
        ([ROOM], [(-1, 0, 1.5), (1, 0, 1.5)], False),
        ([GROUND, DECK], [(-20, 0, 5), (0, 0, 5), (0, 0, 0)], False),
        ([GROUND, HALL], [(0, 0, 0), (0, 0, 6), (20.3, 0, 6)], True),
        ([GROUND, HALL], [(0, 0, 6), (17, 0, 0.7), (19.8, 0, 0.7)], True),
        ([GROUND, DECK], [(-20, 0, 5), (0, 0, 5), (0, 0, 9.2)], True),
        ([GROUND], [(0, 0, 6), (20, 0, 6), (20, 0, -1.5)], False),
        ([GROUND], [(0, 0, 6), (20, 0, 6), (20, 0, -12)], None),
        ([GROUND], [(0, 0, -12), (0, 0, 6), (20, 0, 6)], None),
    ],
    ids=["room", "hover", "bridge", "wall", "low-wall", "overhang", "drift", "sinks", "surfaces"],
)
def test_only_the_ground_is_taken_off_from_and_landed_on(tmp_path, parts, corners_m, collision):
    trimesh.util.concatenate(parts).export(tmp_path / "mesh.ply")
    positions_m = along([*corners_m, corners_m[-1]], 100 * len(corners_m))
    result = scored(tmp_path, tmp_path / "mesh.ply", np.arange(len(positions_m)) / 10, positions_m)
    assert result.metrics["collision"] is collision


def test_a_mesh_that_is_far_from_the_scenes_places_is_not_used(tmp_path):
    scene = write_yard(tmp_path / "yard")
    trimesh.load_mesh(scene.mesh_path).apply_translation((0, 0, -160)).export(scene.mesh_path)
    result = scored(tmp_path, scene.source, *beside_wall(5))
    assert result.why_unchecked == reasons.AWAY_FROM_PLACES
    assert reasons.as_note(reasons.AWAY_FROM_PLACES) in result.notes


def test_the_summary_and_the_report_give_the_reason(tmp_path, yard):
    t_s, positions_m = beside_wall(5)
    assert scored(tmp_path, yard, t_s, positions_m * [1, 5, 1]).why_unchecked == BEYOND
    printed = command("score", tmp_path / "log.csv", "--scene", yard).stdout
    assert reasons.as_note(BEYOND) in " ".join(printed.split())
    export(tmp_path / "log.csv", "--scene", yard, "--to", tmp_path / "report.html")
    assert reasons.as_note(BEYOND) in (tmp_path / "report.html").read_text()
