"""The phrases that a search's verdict, story and findings share, so that they agree."""

from skytwin_replay.analysis.diagnosis.fault import when
from skytwin_replay.analysis.diagnosis.search.circling import Circling, Motion
from skytwin_replay.analysis.diagnosis.search.reading import Distance, Search
from skytwin_replay.analysis.diagnosis.search.visibility import GoalVisibility

_MOTIONS: dict[Motion, str] = {
    "circles": "went round in circles",
    "spins": "spun round on the spot",
    "to_and_fro": "went to and fro",
    "left_and_right": "turned left and right on the spot",
}


def at(search: Search, t_s: float | None) -> str:
    """Return such as ` at step 9`, with its space, or nothing for a time that is not known."""
    return "" if t_s is None else f" at {when(search.episode, t_s)}"


def metres(search: Search, distance_m: float) -> str:
    """Return a distance to the goal, with enough digits to tell it from the radius."""
    digits = 3 if 0 < abs(distance_m - search.rules.goal_radius_m) < 0.05 else 1
    return f"{distance_m:.{digits}f} m"


def metres_at(search: Search, distance: Distance) -> str:
    """Return such as `4.2 m, at step 9`."""
    return f"{metres(search, distance.metres)},{at(search, distance.t_s)}"


def radius(search: Search) -> str:
    return f"the {search.rules.goal_radius_m:g} m radius"


def circled(search: Search, circling: Circling) -> str:
    """Return such as `went round in circles 3 times from step 8 to step 80`."""
    start, end = when(search.episode, circling.start_s), when(search.episode, circling.end_s)
    return f"{_MOTIONS[circling.motion]} {circling.times} times from {start} to {end}"


def why_unseen(sight: GoalVisibility) -> str:
    """Say why a goal was in none of the pictures."""
    if not sight.framed.any():
        return "no camera pointed at it"
    if not sight.large.any():
        return "it was too far away whenever a camera pointed at it"
    if (sight.large == sight.framed).all():
        return "the scene hid it whenever a camera pointed at it"
    return "it was hidden or too far away whenever a camera pointed at it"


def sentence(clause: str) -> str:
    return f"{clause[0].upper()}{clause[1:]}."
