"""What flew an episode, in words that let nobody take a simulation for a real flight."""

from collections.abc import Mapping
from typing import Any

_VEHICLES = {
    "kinematic": "simulated without physics",
    "quadrotor": "simulated quadrotor",
    "px4": "{px4} in simulation",
    "hitl": "{px4} on a real board, in a simulated flight",
    # Nothing on the link tells an aircraft from a simulator that plays one.
    "mavlink": "{px4} on a real aircraft or in another simulator",
    "mavros": "{px4} through mavros, on a real aircraft or in another simulator",
    "dji": "a real DJI aircraft or DJI's simulator",
}


def flown_by(settings: Mapping[str, Any]) -> str:
    """The policy and the vehicle, or nothing where an episode's settings do not say."""
    match settings.get("spec") or settings.get("log"):
        case {"source": str(source)}:
            return f"flight log: {source}"
        case {"policy": {"kind": str(policy), "settings": dict(own)}, "vehicle": {"kind": vehicle}}:
            who = "dry run" if settings.get("dry_run") else _policy(policy, own)
            return f"{who}, {_vehicle(str(vehicle), settings.get('aircraft'))}"
    return ""


def _policy(kind: str, settings: Mapping[str, Any]) -> str:
    if kind == "expert":
        return "scripted expert (privileged)"
    name = kind if kind.startswith("scripted") else f"{kind} policy"
    if isinstance(model := settings.get("model"), str):
        name = f"the model {model}"
    return f"{name} (privileged)" if settings.get("privileged") else name


def _vehicle(kind: str, aircraft: object) -> str:
    version = aircraft.get("version") if isinstance(aircraft, dict) else None
    number = str(version or "").removeprefix("PX4").partition("(")[0]  # Without the commit.
    px4 = f"PX4 {number.strip()}".strip()
    return _VEHICLES[kind].format(px4=px4) if kind in _VEHICLES else f"on {kind}"
