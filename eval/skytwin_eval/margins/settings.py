"""The settings that can be varied: reading a range, and making the variant that flies a value."""

import difflib
import math
from dataclasses import replace

from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.validation import validated
from skytwin_eval.suites.variants import Variant
from skytwin_hil.flight.options import checked_vehicle
from skytwin_hil.sim.settings import NO_LATENCY, PROGRAM
from skytwin_hil.vehicles import VEHICLES, simulated_kinds
from skytwin_hil.vehicles.faults.numbers import NUMBERS, with_number
from skytwin_replay.episode.config import ComponentConfig, FlightOptions
from skytwin_replay.episode.faults import FaultNumber
from skytwin_replay.readers.index.trial import MarginTrial, VariedRange

LATENCY = "latency_s"

_SETTINGS = {LATENCY: FaultNumber("latency", "s"), **NUMBERS}
_NARROWEST = 1e-4
"""The least width of a range, as a share of its larger end. Values are shown to six digits."""


def parse_range(text: str) -> tuple[str, float, float]:
    """Return the name and the two ends of `NAME=LOW:HIGH`."""
    name, _, ends = text.partition("=")
    try:
        first, second = map(float, ends.split(":"))
    except ValueError:
        raise SkyTwinError(
            f"--vary '{text}': write NAME=LOW:HIGH, as in wind.speed_m_s=0:20."
        ) from None
    return name.strip(), first, second


def varied_range(
    base: Variant, name: str, first: float, second: float, gates: tuple[str, ...]
) -> VariedRange:
    """Return a range whose ends the vehicle accepts."""
    if name not in _SETTINGS:
        near = difflib.get_close_matches(name, _SETTINGS, n=1)
        hint = f" Did you mean `{near[0]}`?" if near else ""
        raise SkyTwinError(
            f"--vary: there is no number `{name}`.{hint} Choose from: {', '.join(_SETTINGS)}."
        )
    if not _NARROWEST * max(abs(first), abs(second)) < abs(second - first) < math.inf:
        raise SkyTwinError(f"--vary {name}: its ends must be finite, and clearly apart.")
    ends = (float(f"{end + 0.0:.12g}") for end in (first, second))
    # A fault is milder when it is smaller or shorter, but also when it begins later.
    mild, harsh = sorted(ends, key=abs, reverse=name.endswith(".from_s"))
    varied = VariedRange(name, mild, harsh, gates, _SETTINGS[name])
    for end in (mild, harsh):
        variant_for(base, MarginTrial(varied, end))
    return varied


def variant_for(base: Variant, trial: MarginTrial) -> Variant:
    """Return the suite's variant with one setting changed."""
    variant = replace(base, name=trial.name, faults=trial.name, trial=trial)
    name, vehicle = trial.varied.name, base.vehicle.part
    where = f"--vary {name} at {trial.value:.12g}"
    if name == LATENCY:
        if base.policy.part.kind == PROGRAM:
            raise SkyTwinError(f"--vary {name}: {NO_LATENCY}")
        if vehicle.kind == "kinematic":
            raise SkyTwinError(f"--vary {name}: the kinematic vehicle teleports. Use a quadrotor.")
        validated(FlightOptions, {name: trial.value}, where)
        return replace(variant, latency_s=trial.value)
    _check_has_table(vehicle.kind, name)
    changed = ComponentConfig(vehicle.kind, with_number(vehicle.settings, name, trial.value))
    checked = checked_vehicle(changed, where)
    return replace(variant, vehicle=replace(base.vehicle, part=checked))


def _check_has_table(kind: str, name: str) -> None:
    table = name.partition(".")[0]
    if table not in VEHICLES[kind].settings.model_fields:
        able = [each for each in simulated_kinds() if table in VEHICLES[each].settings.model_fields]
        raise SkyTwinError(
            f"--vary {name}: the {kind} vehicle has no `{table}`. Choose from: {', '.join(able)}."
        )
