"""The vehicles. A new one is one file here, and one line in `VEHICLES`."""

from collections.abc import Callable
from typing import Any

from skytwin_hil.vehicles.kinematic import Kinematic
from skytwin_hil.vehicles.protocol import Vehicle
from skytwin_scene.scene import Scene
from skytwin_scene.validation import validated


def _quadrotor(settings: dict[str, Any], scene: Scene, seed: int) -> Vehicle:
    from skytwin_hil.vehicles.quadrotor import Quadrotor, QuadrotorSettings

    checked = validated(QuadrotorSettings, settings, "the vehicle's settings")
    return Quadrotor(checked, scene.mesh, seed)


VEHICLES: dict[str, Callable[[dict[str, Any], Scene, int], Vehicle]] = {
    "kinematic": lambda settings, scene, seed: Kinematic(),
    "quadrotor": _quadrotor,
}
"""Each is made from its settings, the scene and the flight's seed."""
