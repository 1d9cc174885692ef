import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from skytwin_core.geometry.transforms import Pose, matrix_from_wxyz, wrap
from skytwin_replay.episode.conventions import aerialdojo
from tests.support.files import aerialdojo as dojo_files

SCENE_FROM_NED = np.array([[0, 1, 0], [1, 0, 0], [0, 0, -1]])
FRD_FROM_FLU = np.diag([1, -1, -1])


@given(st.integers(0, 10**6))
def test_an_attitude_converts_as_its_matrix_does_and_comes_back(seed):
    ned = Rotation.from_quat(np.random.default_rng(seed).normal(size=4))
    wxyz = aerialdojo.wxyz_from_ned(ned.as_quat())
    expected = SCENE_FROM_NED @ ned.as_matrix() @ FRD_FROM_FLU
    assert matrix_from_wxyz(wxyz) == pytest.approx(expected)
    assert aerialdojo.ned_from_wxyz(wxyz) == pytest.approx(ned.as_quat())


@given(st.text("FLRUD<>", max_size=40), st.floats(-180, 180))
def test_actions_fly_the_same_path_as_in_ned(letters, yaw_deg):
    row = dojo_files.task_row(0, start=(3, -2, -7), yaw_deg=yaw_deg)
    wxyz = aerialdojo.wxyz_from_ned(row["start_pose"]["start_quaternion_xyzw"])
    pose = Pose(aerialdojo.swap_ned([3, -2, -7]), wxyz)
    for letter in letters:
        pose = aerialdojo.step(pose, aerialdojo.ACTIONS[dojo_files.NAMES[letter]])
    north, east, down, bearing = dojo_files.fly(row, letters)[-1]
    assert pose.position_m == pytest.approx([east, north, -down], abs=1e-9)
    assert wrap(pose.yaw_rad + bearing - np.pi / 2) == pytest.approx(0, abs=1e-9)


def test_a_move_keeps_a_tilt_and_a_turn_removes_it():
    tilted = Pose(np.zeros(3), Rotation.from_euler("y", 0.3).as_quat(scalar_first=True))
    moved = aerialdojo.step(tilted, "forward")
    assert moved.position_m == pytest.approx([1, 0, 0])
    assert moved.wxyz == pytest.approx(tilted.wxyz)
    assert matrix_from_wxyz(aerialdojo.step(tilted, "rotl").wxyz)[2] == pytest.approx([0, 0, 1])


def test_facing_north_the_cameras_look_north_west_east_and_down():
    body = Pose(np.zeros(3), aerialdojo.wxyz_from_ned([0, 0, 0, 1]))
    cameras = [mount.camera_at(body) for mount in aerialdojo.MOUNTS]
    views = np.array([camera.rotation_scene_camera[:, 2] for camera in cameras])
    assert views == pytest.approx(np.array([[0, 1, 0], [-1, 0, 0], [1, 0, 0], [0, 0, -1]]))
    assert cameras[1].position_m == pytest.approx([-0.55, 0, -0.08])
    assert cameras[0].intrinsics.fx == pytest.approx(320)
