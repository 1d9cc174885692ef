"""Giving a simulated vehicle those of a recorded flight's parameters that apply to it."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from pydantic import ValidationError

from skytwin_hil.flight.options import checked_vehicle
from skytwin_hil.vehicles import VEHICLES, settings_of, simulated_autopilots
from skytwin_hil.vehicles.airframe import Limits, load_airframe
from skytwin_replay.episode.config import ComponentConfig
from skytwin_replay.episode.episode import Episode


@dataclass(frozen=True)
class ParameterUse:
    """What became of the parameters that a flight recorded."""

    recorded: int
    applied: dict[str, float]
    missing: tuple[str, ...] = ()
    """They would apply, but this version of the autopilot does not have them."""


def recorded_parameters(episode: Episode) -> Mapping[str, float]:
    aircraft = episode.metadata.aircraft
    found = episode.logged_parameters or (aircraft and aircraft.parameters) or {}
    return {name: float(value) for name, value in found.items() if math.isfinite(value)}


def with_parameters(
    vehicle: ComponentConfig, recorded: Mapping[str, float]
) -> tuple[ComponentConfig, dict[str, float]]:
    """Return the vehicle with the parameters that apply, and those. Its own settings come first.

    An autopilot takes its own tuning. The built-in controller has only limits.
    """
    kind, settings = VEHICLES[vehicle.kind], vehicle.settings
    if kind.autopilot:
        pattern, given = kind.autopilot.tuning_parameters, settings.get("parameters", {})
        taken = {n: v for n, v in recorded.items() if re.fullmatch(pattern, n) and n not in given}
        added = {"optional_parameters": taken | settings.get("optional_parameters", {})}
    elif "airframe" in kind.settings.model_fields and not isinstance(
        settings.get("airframe"), dict
    ):
        airframe = load_airframe(settings_of(vehicle).airframe)
        limits, taken = _limits(airframe.limits, recorded)
        added = {"airframe": airframe.model_copy(update={"limits": limits}).model_dump(mode="json")}
    else:
        return vehicle, {}
    changed = ComponentConfig(vehicle.kind, settings | added)
    return checked_vehicle(changed, "The log's parameters") if taken else vehicle, taken


def parameter_use(
    recorded: Mapping[str, float], taken: dict[str, float], flown: Episode
) -> ParameterUse:
    """Return which of the parameters that a vehicle was given it really held."""
    if not (aircraft := flown.metadata.aircraft):
        return ParameterUse(len(recorded), taken)
    held = aircraft.parameters or {}
    applied = {name: held[name] for name in sorted(taken) if name in held}
    return ParameterUse(len(recorded), applied, tuple(sorted(taken.keys() - held.keys())))


def _limits(limits: Limits, recorded: Mapping[str, float]) -> tuple[Limits, dict[str, float]]:
    """Return the limits that any autopilot's parameters set, and those parameters."""
    taken = {}
    for autopilot in simulated_autopilots().values():
        for field, (name, unit) in autopilot.limit_parameters.items():
            with suppress(KeyError, ValidationError):  # It is absent, or 0 for no limit.
                limits = Limits(**limits.model_dump() | {field: recorded[name] * unit})
                taken[name] = recorded[name]
    return limits, taken
