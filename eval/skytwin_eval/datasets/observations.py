"""A demonstration's states and pictures, as the huge-bench interface gives a policy."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from skytwin_core.geometry.transforms import Pose
from skytwin_eval.datasets.config import VIEWS_DEG, DatasetConfig
from skytwin_eval.datasets.splits import Demonstration
from skytwin_hil.flight.cameras.twin import TwinCameras
from skytwin_hil.interfaces.base import SensorReadings
from skytwin_hil.interfaces.huge_bench import HugeBench, HugeBenchSettings
from skytwin_hil.interfaces.huge_bench_frame import state_offset_m
from skytwin_hil.vehicles.types import VehicleState
from skytwin_replay.episode.conventions import huge_bench
from skytwin_scene.scene import Scene

Step = dict[str, NDArray[Any]]
"""The state and the pictures of one step, by the name of their column."""


class SceneCameras:
    """Renders the demonstrations of one scene."""

    def __init__(self, scene: Scene, config: DatasetConfig) -> None:
        offset_m = (0.0, 0.0, 0.0) if config.scene_frame else state_offset_m(scene)
        self.settings = HugeBenchSettings(
            depth=config.depth, depth_unit="m", state_offset_m=offset_m
        )
        self.twin = TwinCameras(scene)
        usual = huge_bench.camera_mount(forward=True)
        self._views = [
            replace(usual, name=f"image_{view}", yaw_deg=yaw_deg, pitch_deg=pitch_deg)
            for view, (yaw_deg, pitch_deg) in VIEWS_DEG.items()
            if view in config.views
        ]

    def rows(self, demonstration: Demonstration) -> Iterator[Step]:
        """Yield the state and the pictures at each step of a demonstration."""
        interface = HugeBench(self.settings, demonstration.task, demonstration.scene)
        for step in range(len(demonstration.route)):
            yield self._row(interface, step, demonstration.route.pose(step))

    def _row(self, interface: HugeBench, step: int, pose: Pose) -> Step:
        now = VehicleState(0.0, pose)
        own, *others = self.twin.capture([*interface.mounts, *self._views], now)
        readings = SensorReadings(
            step,
            now.t_s,
            pose,
            now.velocity_m_s,
            images=lambda: {own.camera: own.image},
            depths_m=lambda: self.twin.depths_m(interface.mounts, now),
            first_image=lambda: own.image,  # Not kept: the writer repeats the first row's.
            earlier=(),
        )
        seen = interface.observe(readings)
        keys = ("state", "image", "depth") if self.settings.depth else ("state", "image")
        row = {key: seen[f"observation/{key}"] for key in keys}
        return row | {capture.camera: capture.image for capture in others}
