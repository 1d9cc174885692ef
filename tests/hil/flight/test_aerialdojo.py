import enum
import json
from pathlib import Path

import numpy as np
import pytest

from skytwin_core.files.images import decode_image
from skytwin_core.files.png import png_bytes
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.policies.expert import Expert
from skytwin_replay.analysis.analyse import analyse
from skytwin_replay.episode.config import ComponentConfig
from skytwin_replay.episode.scoring_config import ScoringConfig
from tests.support.scenes.yard import Scripted, arc_task, flight_of, flown, playing, search_task

PolicyAction = enum.Enum("PolicyAction", {"MoveForward": "forward", "Stop": "stop"}, type=str)
BLIND = ComponentConfig("aerialdojo", {"cameras": []})


def dojo(**settings):
    return ComponentConfig("aerialdojo", settings)


def yaw_deg(pose):
    x, y, z, w = pose[3:]
    return np.degrees(np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z)))


@pytest.fixture(scope="module")
def first(yard):
    return flight_of(yard, search_task(), dojo()).reset()


@pytest.mark.parametrize(
    ("action", "north_east_down_m", "turn_deg"),
    [
        ("forward", (0, 1, 0), 0),
        (PolicyAction.MoveForward, (0, 1, 0), 0),
        ("left", (1, 0, 0), 0),
        ("right", (-1, 0, 0), 0),
        ("ascend", (0, 0, -1), 0),
        ("descend", (0, 0, 1), 0),
        ("rotl", (0, 0, 0), -15),
        ("rotr", (0, 0, 0), 15),
    ],
)
def test_an_action_moves_a_drone_that_faces_east(yard, action, north_east_down_m, turn_deg):
    flight = flight_of(yard, search_task(), BLIND)
    before, after = flight.reset(), flight.step(action)
    assert (before["pose"][:3], yaw_deg(before["pose"])) == ([0, 0, -3], pytest.approx(90))
    assert np.subtract(after["pose"], before["pose"])[:3] == pytest.approx(north_east_down_m)
    assert yaw_deg(after["pose"]) == pytest.approx(90 + turn_deg)
    assert (after["step"], after["move_distance"]) == (1, pytest.approx(0 if turn_deg else 1))
    assert [item["action"] for item in after["trajectory"]] == ["reset", action]
    assert len(before["trajectory"]) == 1


def test_the_observation_has_the_benchmarks_keys_and_no_ground_truth(first):
    assert set(first) == {
        *("rgb", "depth", "pose", "task", "state", "imu", "step", "move_distance", "trajectory"),
        *("done", "success", "collision", "terminated", "truncated", "termination_reason"),
    }
    task = first["task"]
    assert (task["goal_true_name"], task["category"]) == ("barrel", "container")
    assert (task["Landmark"], task["task"]) == ("hut", "base_task")
    text = json.dumps({key: first[key] for key in first.keys() - {"rgb", "depth"}})
    assert not any(word in text for word in ("goal_pos", "distance_to", "info", "3.0, 6.0, -2.0"))
    assert first["imu"]["linear_acceleration"] == pytest.approx([0, 0, -9.80665])


def test_four_cameras_give_pngs_and_the_range_along_each_ray(first):
    assert [decode_image(png, "").shape for png in first["rgb"]] == [(640, 640, 3)] * 4
    front, left, right, down = first["depth"]
    assert front.dtype == np.float32
    assert front[319, 319] == pytest.approx(20 - 0.55, abs=2e-3)
    assert front[0, 0] == pytest.approx(65.535)
    assert (down[319, 319], down[0, 0]) == pytest.approx((3, 3 * np.sqrt(3)), abs=0.01)
    # The hut is to the left and behind, 8 m from the body's axis.
    assert left[320, 31] == pytest.approx((8 - 0.55) * np.hypot(1, 288.5 / 320), abs=0.01)
    assert right[320, 576] == pytest.approx(65.535)


def test_raw_colour_is_bgr_and_8_bit_depth_tops_out_at_167(yard, first):
    interface = dojo(cameras=["0"], rgb_mode="raw", depth_mode="uint8")
    seen = flight_of(yard, search_task(), interface).reset()
    rgb, (bgr,), (depth,) = decode_image(first["rgb"][0], ""), seen["rgb"], seen["depth"]
    assert np.array_equal(bgr, rgb[..., ::-1])
    assert not np.array_equal(bgr, rgb)
    assert (depth.dtype, depth[319, 319], depth[0, 0]) == (np.uint8, 49, 167)


def test_the_goal_picture_is_a_file_and_the_description_is_withheld(yard):
    picture = png_bytes(np.full((8, 8, 3), 7, np.uint8))
    task = flight_of(yard, search_task(picture), BLIND).reset()["task"]
    assert Path(task["task_dir"], task["image"]).read_bytes() == picture
    assert task["description"] == task["Landmark"]


@pytest.mark.parametrize(("budget", "ending"), [(10, "stop"), (9, "budget")])
def test_stop_is_not_a_step_but_needs_one_to_be_left(yard, path, budget, ending):
    episode = flown(path, yard, search_task(budget=budget), Expert(), BLIND)
    analysis = analyse(episode, yard.mesh, ScoringConfig())
    assert (episode.ending, len(episode.step_t_s) - 1) == (ending, 9)
    assert (analysis.success, analysis.metrics["oracle_success"]) == (ending == "stop", True)


def test_a_collision_ends_the_flight_where_the_body_was_blocked(yard, path):
    episode = flown(path, yard, search_task(), Scripted(lambda seen: "forward"), BLIND)
    assert episode.ending == "contact"
    assert episode.true.positions_m[-1] == pytest.approx([19.5, 0, 3], abs=1e-3)


@pytest.mark.parametrize("action", ["backward", 3, None, ["forward"], np.array(["stop", "stop"])])
def test_anything_but_the_eight_actions_is_a_policy_error(yard, path, action):
    episode = flown(path, yard, search_task(), playing([action]), BLIND)
    assert (episode.ending, episode.decisions[0].reply) == ("policy_error", repr(action))


def test_a_route_task_is_refused(yard):
    with pytest.raises(SkyTwinError, match="is for searches"):
        flight_of(yard, arc_task(), BLIND)
