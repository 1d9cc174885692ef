"""Choosing a vehicle's pacing. A simulated vehicle gets the same as a real aircraft."""

from dataclasses import replace

from skytwin_hil.interfaces import INTERFACES
from skytwin_hil.vehicles import VEHICLES
from skytwin_replay.episode.config import ComponentConfig, FlightSpec


def with_usual_pacing(spec: FlightSpec) -> FlightSpec:
    """Return the spec with its interface's pacing, if its vehicle needs one and has none."""
    vehicle = spec.vehicle
    if "pacing" not in VEHICLES[vehicle.kind].settings.model_fields:
        return spec
    usual = {"pacing": INTERFACES[spec.interface.kind].pacing}
    return replace(spec, vehicle=ComponentConfig(vehicle.kind, usual | vehicle.settings))
