"""Short trials of an autopilot, for `doctor`."""

import math
import time
from contextlib import closing

import numpy as np

from skytwin_core.geometry.transforms import Pose
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.vehicles import VEHICLES, external, make_vehicle
from skytwin_hil.vehicles.base import VehicleContext
from skytwin_hil.vehicles.mavlink.settings import MavlinkSettings
from skytwin_hil.vehicles.offboard.preflight import reasons_not_to_fly
from skytwin_hil.vehicles.types import ENDINGS, Setpoint
from skytwin_replay.episode.config import ComponentConfig

_HEIGHT_M, _HOVER_S, _STEADY_M = 3.0, 5.0, 0.5
_START = Pose.level(np.array([0, 0, _HEIGHT_M]), 0.0)
_OPEN_GROUND = VehicleContext(None, None, _START, _START.position_m[None])


def listen_to(url: str, simulator: bool) -> tuple[str, list[str]]:
    """Return a description of the autopilot, and the reasons not to arm it. Command nothing."""
    settings = MavlinkSettings(connect=url, placement="virtual", connect_s=5, simulator=simulator)
    with closing(external.make(settings, _OPEN_GROUND)) as aircraft:
        facts = aircraft.connect()
        heard = f"{aircraft.name} {facts['version']} answers as system {facts['system_id']}."
        return heard, reasons_not_to_fly(aircraft, settings)


def hover(kind: str, path: str) -> str:
    """Have a simulated autopilot take off and hover, and return a sentence on how it went."""
    autopilot = VEHICLES[kind].autopilot
    assert autopilot
    config = ComponentConfig(kind, {autopilot.setting: path, "ground_z_m": 0.0, "wait_s": 30})
    remedy = f"Try an unchanged {autopilot.name} release."
    with closing(make_vehicle(config, _OPEN_GROUND)) as vehicle:
        samples = list(vehicle.start(_START, 0.0))
        began_s = time.perf_counter()
        hovering = [] if samples[-1].ends else vehicle.follow(Setpoint(_START, _HOVER_S))
        pace = _HOVER_S / (time.perf_counter() - began_s)
    events = (event for sample in [*samples, *hovering] for event in sample.events)
    if ending := next((event for event in events if event.kind in ENDINGS), None):
        raise SkyTwinError(f"It did not hover. {ending.text} {remedy}")
    off_m = max(math.dist(sample.actual.position_m, _START.position_m) for sample in hovering)
    if off_m > _STEADY_M:
        raise SkyTwinError(f"Its hover strayed by {off_m:.1f} m. {remedy}")
    version = vehicle.facts["aircraft"]["version"]
    return (
        f"{autopilot.name} {version} took off and hovered within {off_m:.2f} m, at {pace:.1f} "
        "times real time."
    )
