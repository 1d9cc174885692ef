"""How an instruction names an outline, and says where it is in the first picture."""

import math
import re

from skytwin_core.geometry.transforms import Pose
from skytwin_core.utils.arrays import Floats
from skytwin_replay.episode.conventions import huge_bench
from skytwin_scene.annotations import Outline

_FILE_NOUNS = {"lane": "dirt road", "construction": "construction site"}
_PLAIN_NOUNS = {"building": "building", "road": "road", "region": "area"}
_CELLS = (
    ("top left", "top", "top right"),
    ("left", "centre", "right"),
    ("bottom left", "bottom", "bottom right"),
)
_SIDES = (
    "top", "top left", "left", "bottom left", "bottom", "bottom right", "right", "top right"
)  # fmt: skip


def noun_for(outline: Outline) -> str:
    """Return what an instruction calls an outline.

    That is its name, unless it is a numbered file's, such as HUGE-Bench's `small_road_2_1` or `13`.
    """
    stem = re.sub(r"(^|_)[\d_]+$", "", outline.name)
    if stem == outline.name:
        return stem.replace("_", " ")
    if not stem or outline.kind == "building":
        return _PLAIN_NOUNS[outline.kind]
    return _FILE_NOUNS.get(stem, stem.replace("_", " "))


def cell_in_view(pose: Pose, point_m: Floats) -> str | None:
    """Return which ninth of the downward camera's picture holds a point below, if any does."""
    camera = huge_bench.camera_mount(forward=False).camera_at(pose)
    lens = camera.intrinsics
    right_m, down_m, ahead_m = (point_m - camera.position_m) @ camera.rotation_scene_camera
    column = math.floor(3 * (lens.fx * right_m / ahead_m + lens.cx) / lens.width)
    row = math.floor(3 * (lens.fy * down_m / ahead_m + lens.cy) / lens.height)
    return _CELLS[row][column] if 0 <= row < 3 and 0 <= column < 3 else None


def side_of_view(pose: Pose, yaw_rad: float) -> str:
    """Return the side or corner of that picture towards which a yaw points. The nose is up."""
    return _SIDES[round((yaw_rad - pose.yaw_rad) / math.tau * len(_SIDES)) % len(_SIDES)]
