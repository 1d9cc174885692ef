"""A route task's states and pictures, as the huge-bench interface gives them to a policy."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skytwin_core.geometry.transforms import wrap
from skytwin_eval.datasets.config import VIEWS_DEG, DatasetConfig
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
from skytwin_hil.interfaces.huge_bench import HugeBench, HugeBenchSettings
from skytwin_hil.interfaces.huge_bench_frame import state_offset_m
from skytwin_replay.episode.conventions import huge_bench
from skytwin_scene.scene import Scene

_SIDE = 256


class RouteRows:
    """Makes the rows of one scene's route tasks."""

    def __init__(self, scene: Scene, config: DatasetConfig) -> None:
        offset_m = (0.0, 0.0, 0.0) if config.scene_frame else state_offset_m(scene)
        self._config = config
        self._settings = HugeBenchSettings(
            depth=config.depth, depth_unit="m", state_offset_m=offset_m
        )
        usual = huge_bench.camera_mount(forward=True)
        self._views = [
            replace(usual, name=f"image_{view}", yaw_deg=yaw_deg, pitch_deg=pitch_deg)
            for view, (yaw_deg, pitch_deg) in VIEWS_DEG.items()
            if view in config.views
        ]

    def features(self) -> Features:
        """Return the columns: HUGE-Bench's, then the optional ones, then LeRobot's own."""
        return {
            "image": picture_feature(_SIDE),
            "first_image": picture_feature(_SIDE),
            "state": {"dtype": "float32", "shape": [4], "names": ["x", "y", "z", "yaw_rad"]},
            "actions": {"dtype": "float32", "shape": [4], "names": ["dx", "dy", "dz", "dyaw"]},
            "env_id": {"dtype": "string", "shape": [1], "names": None},
            **({"depth": depth_feature(_SIDE)} if self._config.depth else {}),
            **{view.name: picture_feature(_SIDE) for view in self._views},
            **COUNTERS,
        }

    def record(self, flight: Demonstration) -> dict[str, Any]:
        """Return what the list of episodes must say, for this one to be flown again."""
        return {
            "state_offset_m": self._settings.state_offset_m,
            "obstacle_angle_mode": self._settings.obstacle_angle_mode,
        }

    def rows(self, flight: Demonstration, twin: TwinCameras) -> Iterator[Step]:
        interface = HugeBench(self._settings, flight.task, flight.scene)
        states = [interface.state(flight.route.pose(step)) for step in range(len(flight.route))]
        fixed: dict[str, NDArray[Any]] = {}
        for step, (state, after) in enumerate(zip(states, [*states[1:], states[-1]], strict=True)):
            has_pictures = step % self._config.every == 0
            pictures = self._pictures(interface, twin, flight, step) if has_pictures else {}
            fixed = fixed or {"first_image": pictures["image"]}
            yield Step({"state": state, "actions": _action(state, after)}, pictures, fixed)

    def _pictures(
        self, interface: HugeBench, twin: TwinCameras, flight: Demonstration, step: int
    ) -> dict[str, NDArray[Any]]:
        readings = readings_at(flight.route, step, twin, interface.mounts, self._views)
        seen = interface.observe(readings)
        keys = ("image", "depth") if self._config.depth else ("image",)
        views = {view.name: readings.images()[view.name] for view in self._views}
        return {key: seen[f"observation/{key}"] for key in keys} | views


def _action(state: NDArray[Any], following: NDArray[Any]) -> NDArray[np.float32]:
    """Return the next state minus this one, in the scene frame, with the angle wrapped."""
    delta = following.astype(np.float64) - state
    return np.array([*delta[:3], wrap(float(delta[3]))], np.float32)
