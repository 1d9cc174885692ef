"""A JSON list of named cameras, for `skytwin scene render`."""

import re
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from skytwin_core.files.access import read_json
from skytwin_core.files.bundled import bundled
from skytwin_core.geometry.camera import Camera, Intrinsics, Look
from skytwin_core.utils.arrays import Vec3
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.validation import validated

MAX_SIDE = 8192

_Side = Annotated[int, Field(ge=1, le=MAX_SIDE)]
_Row = tuple[float, float, float, float]


class _View(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    name: str
    width: _Side
    height: _Side
    K: tuple[Vec3, Vec3, Vec3]
    world_to_camera: tuple[_Row, _Row, _Row, _Row]
    near: Annotated[float, Field(gt=0)] = 0.2
    look: Look = "native"


def read_views(path: Path) -> dict[str, Camera]:
    content = read_json(path, "views file")
    if not isinstance(content, list) or not content:
        raise SkyTwinError(
            f"{path}: expected a JSON list of views, as in {bundled('configs/views.json')}."
        )
    cameras, taken = {}, set()
    for number, item in enumerate(content, start=1):
        where = f"{path}, view {number}"
        view = validated(_View, item, where)
        # The name becomes a file's, so it must not lead out of the folder or onto another view.
        if not re.fullmatch(r"[^/\\:\0-\x1f]+", view.name) or view.name.casefold() in taken:
            raise SkyTwinError(f"{where}: `name` must be a plain file name, used only once.")
        taken.add(view.name.casefold())  # macOS ignores case.
        cameras[view.name] = _camera(view, where)
    return cameras


def _camera(view: _View, where: str) -> Camera:
    (fx, skew, cx), (_, fy, cy), last = view.K
    if min(fx, fy) <= 0 or skew != 0 or last != (0, 0, 1):
        raise SkyTwinError(f"{where}: `K` must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]].")
    matrix = np.array(view.world_to_camera)
    rotation = matrix[:3, :3].T
    rigid = np.allclose(rotation @ rotation.T, np.eye(3), atol=1e-2) and np.linalg.det(rotation) > 0
    if not rigid or view.world_to_camera[3] != (0, 0, 0, 1):
        raise SkyTwinError(f"{where}: `world_to_camera` must be a rigid transform, given by rows.")
    position_m = np.linalg.solve(matrix[:3, :3], -matrix[:3, 3])
    intrinsics = Intrinsics(view.width, view.height, fx, fy, cx, cy)
    return Camera(intrinsics, rotation, position_m, view.look, view.near)
