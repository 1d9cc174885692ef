"""A mission as an autopilot takes it: a list of MAVLink mission items."""

from dataclasses import dataclass

from skytwin_core.utils.arrays import Vec3

MISSION = "mission"
"""The kind of a task that was made from a mission, or from a list of waypoints."""


@dataclass(frozen=True)
class MissionItem:
    """The fields of a `MISSION_ITEM`. NaN stands for a parameter that is left unset."""

    command: int
    """A `MAV_CMD`. The first parameter of a `DO_JUMP` is an index in `Mission.items`."""
    frame: int
    """A `MAV_FRAME`."""
    params: tuple[float, float, float, float]
    latitude_deg: float
    longitude_deg: float
    altitude_m: float
    """These three are parameters 5 to 7 of a command that has no position."""
    autocontinue: bool = True


@dataclass(frozen=True)
class Mission:
    """A mission's items in order, with its surveys unpacked. The home point is not one of them."""

    items: tuple[MissionItem, ...]
    home: Vec3 | None = None
    """The planned latitude, longitude and altitude above the sea. That altitude may be NaN."""
