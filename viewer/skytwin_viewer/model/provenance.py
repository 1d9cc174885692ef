"""What flew an episode, in words that let nobody take a simulation for a real flight."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from skytwin_replay.episode.metadata import AircraftInfo, Metadata

_VEHICLES = {
    "kinematic": "simulated without physics",
    "quadrotor": "simulated quadrotor",
    "px4": "{autopilot} in simulation",
    "ardupilot": "{autopilot} in simulation",
    "hitl": "{autopilot} on a real board, in a simulated flight",
    # Nothing on the link tells an aircraft from a simulator that plays one.
    "mavlink": "{autopilot} on a real aircraft or in another simulator",
    "mavros": "{autopilot} through mavros, on a real aircraft or in another simulator",
    "dji": "a real DJI aircraft or DJI's simulator",
}
_COMMANDERS = {"program": "a program", "mission": "a mission", "outside": "commanded from outside"}


def flown_by(metadata: Metadata) -> str:
    """Return the policy and the vehicle in words, or "" if the episode does not name them."""
    spec = metadata.flown
    if spec.policy and spec.vehicle:
        who = "dry run" if metadata.dry_run else _policy(spec.policy.kind, spec.policy.settings)
        who = _COMMANDERS[metadata.sim.flown_by] if metadata.sim else who
        who = f"the setpoints of {Path(metadata.refly.original).name}" if metadata.refly else who
        return f"{who}, {_vehicle(spec.vehicle.kind, metadata.aircraft)}"
    return f"flight log: {metadata.log.source}" if metadata.log else ""


def _policy(kind: str, settings: Mapping[str, Any]) -> str:
    if kind == "expert":
        return "scripted expert (privileged)"
    name = kind if kind.startswith("scripted") else f"{kind} policy"
    if isinstance(model := settings.get("model"), str):
        name = f"the model {model}"
    return f"{name} (privileged)" if settings.get("privileged") else name


def _vehicle(kind: str, aircraft: AircraftInfo | None) -> str:
    version = aircraft.version if aircraft else None
    number = (version or "").removeprefix("PX4").partition("(")[0]  # Without the commit.
    usual = "ArduCopter" if kind == "ardupilot" else "PX4"
    autopilot = f"{(aircraft and aircraft.autopilot) or usual} {number.strip()}".strip()
    of_plugin = f"on {kind}, which counts as a real aircraft" if aircraft else f"on {kind}"
    return _VEHICLES[kind].format(autopilot=autopilot) if kind in _VEHICLES else of_plugin
