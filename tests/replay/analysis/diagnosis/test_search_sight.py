"""Whether a search's goal was in view, against depth pictures and walls built by hand."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from skytwin_core.geometry.camera import Intrinsics, Mount
from skytwin_replay.analysis.diagnosis.search.goal_object import object_at
from skytwin_replay.analysis.diagnosis.search.visibility import sight_of
from skytwin_replay.analysis.places import NO_PLACES
from skytwin_replay.episode.conventions.aerialdojo import MOUNTS
from skytwin_replay.episode.episode import Decision
from skytwin_replay.episode.task import Task
from skytwin_replay.episode.trajectory import Trajectory
from tests.support.flights.searches import (
    ANCHOR_M,
    CART,
    GROUND,
    YARD,
    diagnosed,
    found,
    mesh_of,
    search,
)

LENS = Intrinsics.from_fov(96, 64, 80)


def wall(height_m, x_m=17):
    return [(x_m, -8, 0), (x_m + 0.2, 8, height_m)]


@pytest.mark.parametrize(
    "mount",
    [
        Mount("gimbal", LENS, pitch_deg=-20),
        Mount("fixed", LENS, yaw_deg=70, offset_body_m=(0.5, 0.3, -0.1), stabilised=False),
        Mount("bearing", replace(LENS, cx=30, cy=40), yaw_deg=10, yaw_as_bearing=True),
    ],
    ids=lambda mount: mount.name,
)
def test_sight_agrees_with_the_pixels_that_the_object_covers_in_a_depth_picture(mount):
    random, count = np.random.default_rng(0), 600
    blocks = wall(4, x_m=16), [(22, 3, 0), (26, 6, 5)]
    mesh, without = mesh_of(CART, GROUND, *blocks), mesh_of(GROUND, *blocks)
    angles_rad = random.uniform(-1, 1, (count, 3)) * (np.pi, 0.3, 0.3)
    wxyz = Rotation.from_euler("ZYX", angles_rad).as_quat(scalar_first=True)
    positions_m = random.uniform((6, -12, 1), (32, 12, 7), (count, 3))
    body = Trajectory.of(np.arange(count), positions_m, wxyz)[mesh.clearance_m(positions_m) > 1]
    cameras = [mount.camera_at(body.pose_at(t_s)) for t_s in body.t_s]
    pixels = np.array([(mesh.depth_m(c) < without.depth_m(c) - 1e-3).sum() for c in cameras])

    sight = sight_of(object_at(mesh, (20, 0, 2)), mesh, body, (mount,))
    seen, hidden = sight.clear[:, 0], sight.large[:, 0] & ~sight.clear[:, 0]
    assert seen.sum() > 20
    assert hidden.sum() > 5
    assert (pixels[seen] > 0).all()
    # A sliver at the edge of the picture or of a wall may lie between the object's points.
    assert np.sum(pixels[~seen] > 25) <= 0.08 * seen.sum()


@pytest.mark.parametrize("point_m", [(20, 0, 2), (20, 0, 1), ANCHOR_M, (18.1, 0, 1.5)])
def test_the_object_is_found_from_its_top_its_middle_or_an_anchor(point_m):
    thing = object_at(mesh_of(CART, GROUND, wall(3, x_m=22)), point_m)
    assert mesh_of(CART).clearance_m(thing.points_m).max() < 1e-3
    assert 1.5 < thing.size_m <= 2


@pytest.mark.parametrize("places", [{}, {"places": NO_PLACES}], ids=["named", "unnamed"])
def test_a_wall_that_hides_the_object_but_not_its_anchor_hides_the_goal(places):
    hidden = diagnosed(search("FFFFF"), mesh_of(CART, GROUND, wall(2.8)), **places)
    assert hidden.summary.endswith("; the goal was never seen.")
    assert hidden.story[0].endswith("never seen: the scene hid it whenever a camera pointed at it.")
    assert found(hidden) == {"never_seen": 5}
    peeping = diagnosed(search("FFFFF"), mesh_of(CART, GROUND, wall(1.5)), **places)
    assert peeping.story[0].startswith("The goal was first in view at step 0, 19.0 m away")


def test_the_goal_comes_into_view_on_climbing_above_a_wall():
    # From x = 0.55, the line over the wall's edge meets the cart's far edge at a height of 13.0 m.
    diagnosis = diagnosed(search("U" * 15), mesh_of(CART, GROUND, wall(4)))
    assert diagnosis.story[0].startswith("The goal was first in view at step 1")
    assert found(diagnosis)["seen_and_left"] == 15
    assert "never_seen" in found(diagnosed(search("U" * 9), mesh_of(CART, GROUND, wall(4))))


def test_the_end_of_a_long_object_counts_while_its_middle_is_hidden():
    bus, screen = [(19, -4.5, 0), (21, 4.5, 2)], [(17, -8, 0), (17.2, 2, 9)]
    assert "first in view" in diagnosed(search("FFFFF"), mesh_of(bus, GROUND, screen)).story[0]


def test_the_anchor_stands_in_where_the_mesh_has_no_object():
    assert "first in view" in diagnosed(search("F"), mesh_of(GROUND), NO_PLACES).story[0]
    assert "hid it" in diagnosed(search("F"), mesh_of(GROUND, wall(9, 10)), NO_PLACES).story[0]


def test_only_the_episodes_own_cameras_count():
    assert "no camera pointed at it" in diagnosed(search("FFFFF", yaw_deg=90)).story[0]
    assert "in the right camera" in diagnosed(search("FFFFF", mounts=MOUNTS, yaw_deg=90)).story[0]


def test_a_speck_is_not_seen():
    assert "too far away" in diagnosed(search("FFFFF", start_m=(-150, 0, 3))).story[0]
    squashed = (replace(MOUNTS[0], delivered_size=(32, 32)),)
    assert "too far away" in diagnosed(search("FFFFF", mounts=squashed)).story[0]


def test_only_the_steps_at_which_the_policy_was_asked_count():
    episode = search("<" * 24, yaw_deg=180)
    assert "first in view at step 9," in diagnosed(episode).story[0]
    chunked = replace(episode, decisions=tuple(Decision(step, None) for step in (0, 6, 18, 24)))
    assert found(diagnosed(chunked)) == {"never_seen": 24}
    assert "never_seen" in found(diagnosed(search("<" * 9, "budget", yaw_deg=180)))


@pytest.mark.parametrize(
    ("letters", "kind", "step"),
    [
        ("FF" + "<" * 12 + "F" * 10, "seen_and_left", 5),
        ("F" * 14, "approached_and_missed", 14),
        ("F" * 6, "approached_and_missed", 6),
        ("U" + "F" * 30, "approached_and_missed", 20),
        ("<>", "seen_but_not_approached", 0),
    ],
)
def test_what_came_of_a_sighting_is_in_the_sentence_and_in_a_finding(letters, kind, step):
    diagnosis = diagnosed(search(letters))
    assert diagnosis.summary.endswith(f"; the goal was {kind.replace('_', ' ')}.")
    assert found(diagnosis) == {kind: step}


def test_a_search_that_passed_has_a_story_and_no_finding():
    diagnosis = diagnosed(search("F" * 17))
    assert diagnosis.story == (
        "The goal was first in view at step 0, 19.0 m away, in the front camera; it was in 18 of "
        "18 observations, last at step 17.",
        "Began 19.0 m from the goal and flew 17.0 m; its nearest was 2.0 m, at step 17.",
        "Stopped at step 17, 2.0 m from the goal and inside the 3 m radius.",
    )
    assert (diagnosis.cause, found(diagnosis)) == ("none", {})


def test_a_search_that_was_cut_short_on_its_way_in_has_not_missed():
    diagnosis = diagnosed(search("F" * 12, "link_lost"))
    assert (diagnosis.cause, found(diagnosis)) == ("link_lost", {"seen": 0})
    assert diagnosis.story[-1].startswith("The link was lost at step 12, 7.0 m from the goal")
    diagnosis = diagnosed(search("F" * 12 + "DDDUU"))
    assert (diagnosis.cause, found(diagnosis)) == ("collision", {"seen": 0})
    assert diagnosis.story[-1].startswith("Collided at step 15, and then stopped at step 17")


@pytest.mark.parametrize(
    ("changes", "mesh", "why"),
    [
        ({}, None, "there is no mesh"),
        ({"mounts": ()}, YARD, "the episode has no cameras"),
        ({"step_t_s": None}, YARD, "the episode does not say when pictures were taken"),
        ({"task": Task(goal_unknown=True)}, YARD, "its position is not known"),
    ],
)
def test_sight_is_not_guessed(changes, mesh, why):
    diagnosis = diagnosed(replace(search("FFFFF"), **changes), mesh)
    assert diagnosis.story[0] == f"Whether the goal was in view is not known: {why}."
    assert "seen" not in diagnosis.summary
    assert not found(diagnosis)
