"""What the cameras show at one step of a demonstration."""

from collections.abc import Sequence

from skytwin_core.geometry.camera import Mount
from skytwin_hil.flight.cameras.twin import TwinCameras
from skytwin_hil.interfaces.base import SensorReadings
from skytwin_hil.vehicles.types import VehicleState
from skytwin_replay.episode.task import Route


def readings_at(
    route: Route, step: int, twin: TwinCameras, mounts: Sequence[Mount], extra: Sequence[Mount] = ()
) -> SensorReadings:
    """Render one step, with no history. The `extra` cameras have images and no depth."""
    now = VehicleState(0.0, route.pose(step))
    images = {each.camera: each.image for each in twin.capture([*mounts, *extra], now)}
    return SensorReadings(
        step,
        now.t_s,
        route.pose(step),
        now.velocity_m_s,
        images=lambda: images,
        depths_m=lambda: twin.depths_m(mounts, now),
        first_image=lambda: images[mounts[0].name],  # Not kept: a dataset repeats its first row's.
        earlier=(),
    )
