"""A search's poses, pictures and actions, as the aerialdojo interface has them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skytwin_core.files.images import decode_image
from skytwin_eval.datasets.config import DatasetConfig
from skytwin_eval.datasets.episode_file import (
    COUNTERS,
    Features,
    Step,
    depth_feature,
    picture_feature,
)
from skytwin_eval.datasets.readings import readings_at
from skytwin_eval.datasets.splits import Demonstration
from skytwin_hil.flight.cameras.twin import TwinCameras
from skytwin_hil.interfaces.aerialdojo import AerialDojo, AerialDojoSettings
from skytwin_hil.interfaces.aerialdojo_fields import ned_pose
from skytwin_replay.episode.conventions.aerialdojo import ACTIONS, MOUNTS
from skytwin_replay.episode.task_kinds import TaskKind
from skytwin_replay.readers.lerobot.frames import GOAL_COLUMN

_SIDE = 640
_ACTIONS = list(ACTIONS.values())
_POSE_NAMES = ["north", "east", "down", "qx", "qy", "qz", "qw"]


class SearchRows:
    """Makes the rows of one kind of search."""

    def __init__(self, kind: TaskKind, config: DatasetConfig) -> None:
        self._kind, self._config = kind, config
        self._mounts = [each for each in MOUNTS if each.name in config.views or not config.views]

    def features(self) -> Features:
        depths = {f"depth_{mount.name}": depth_feature(_SIDE) for mount in self._mounts}
        return {
            **{f"image_{mount.name}": picture_feature(_SIDE) for mount in self._mounts},
            **({GOAL_COLUMN: picture_feature(_SIDE)} if self._kind == "image-goal" else {}),
            "state": {"dtype": "float32", "shape": [4], "names": ["x", "y", "z", "yaw"]},
            "pose": {"dtype": "float32", "shape": [7], "names": _POSE_NAMES},
            "action": {"dtype": "int64", "shape": [1], "names": None, "info": {"values": _ACTIONS}},
            "env_id": {"dtype": "string", "shape": [1], "names": None},
            **(depths if self._config.depth else {}),
            **COUNTERS,
        }

    def record(self, flight: Demonstration) -> dict[str, Any]:
        """Return what the list of episodes must say, for this one to be flown again."""
        assert flight.task.goal
        return {
            "search_goal_m": flight.task.goal.position_m,
            "search_goal_name": flight.task.goal.name,
            "search_step_budget": flight.task.step_budget,
        }

    def rows(self, flight: Demonstration, twin: TwinCameras) -> Iterator[Step]:
        settings = {
            "cameras": [MOUNTS.index(mount) for mount in self._mounts],
            "rgb_mode": "raw",
            "depth_mode": "float32_m" if self._config.depth else "off",
        }
        interface = AerialDojo(
            AerialDojoSettings.model_validate(settings), flight.task, flight.scene
        )
        picture = flight.task.goal and flight.task.goal.picture
        fixed = {GOAL_COLUMN: decode_image(picture, "The goal's picture")} if picture else {}
        poses = [flight.route.pose(step) for step in range(len(flight.route))]
        for step, pose in enumerate(poses):
            numbers = {
                "state": np.array([*pose.position_m, pose.yaw_rad], np.float32),
                "pose": np.array(ned_pose(pose), np.float32),
                "action": _ACTIONS.index(interface.action_along(pose, poses[step + 1 :])),
            }
            has_pictures = step % self._config.every == 0
            pictures = self._pictures(interface, twin, flight, step) if has_pictures else {}
            yield Step(numbers, pictures, fixed)

    def _pictures(
        self, interface: AerialDojo, twin: TwinCameras, flight: Demonstration, step: int
    ) -> dict[str, NDArray[Any]]:
        readings = readings_at(flight.route, step, twin, self._mounts)
        pictures = {f"image_{name}": image for name, image in readings.images().items()}
        if self._config.depth:
            depths_m = zip(self._mounts, interface.observe(readings)["depth"], strict=True)
            pictures |= {f"depth_{mount.name}": depth_m for mount, depth_m in depths_m}
        return pictures
