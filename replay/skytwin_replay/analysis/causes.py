"""The causes that a diagnosis can name. Each is declared once, here or in a plugin's rule."""

import re
from dataclasses import dataclass
from typing import get_args

from skytwin_replay.episode.episode import Layer

CAUSE_NAME = r"^[a-z][a-z0-9_]*$"


@dataclass(frozen=True)
class Cause:
    """A reason why a flight failed."""

    name: str
    meaning: str
    """One plain sentence, for a reader who has not met the name."""
    layer: Layer | None = "policy"
    """The layer that is usually at fault. The evidence of one flight may point to another."""
    ends_flight: bool = False
    """It is an event that ended the flight, so no plugin's cause takes its place."""
    is_measured: bool = True
    """It rests on distances, so it cannot be known in a scene that has no scale."""

    def __post_init__(self) -> None:
        if not re.fullmatch(CAUSE_NAME, self.name):
            raise ValueError(f"a cause's name must be like `too_fast`, not {self.name!r}")
        if self.layer not in (*get_args(Layer), None):
            raise ValueError(f"a cause's layer must be None or one of {get_args(Layer)}")


def _event(name: str, meaning: str, layer: Layer | None) -> Cause:
    return Cause(name, meaning, layer, ends_flight=True, is_measured=False)


_CAUSES = (
    Cause("collision", "Touched something in the scene.", ends_flight=True),
    Cause("never_moved", "Stayed at the start."),
    Cause("budget_exhausted", "Was still on its way, or still searching, when its steps ran out."),
    Cause("early_stop", "Followed the route, but stopped short."),
    Cause("skipped_return", "Did the main stage, but not what follows it."),
    Cause("shortcut", "Left the main stage, and cut across to the end."),
    Cause("wrong_direction", "Flew the loop the other way round."),
    Cause("wrong_altitude", "Right from above, but too high or too low."),
    Cause("wrong_radius", "Circled the right place, too near or too far."),
    Cause("wrong_target", "Made for another place, or did the manoeuvre there."),
    Cause("flew_away", "Made for nothing, and ended much farther from the target."),
    Cause("main_stage_cut", "Reached the lap, road or sweep, and left it early."),
    Cause("overran", "Went on past the end of the main stage: another lap, or an overshoot."),
    Cause("missed_return", "Did the main stage and set off for home, but did not get there."),
    Cause("missed_goal", "Made for the right goal, and passed it or ended beside it."),
    Cause("oscillation", "Used up its steps going to and fro, or stopping and starting."),
    Cause("off_reference", "Did the task, but did not keep to the reference's path or heading."),
    Cause("drift", "Strayed ever farther from the route."),
    Cause("wrong_heading", "In the right places, facing the wrong way."),
    Cause("stopped_too_far", "Stopped without reaching the goal."),
    Cause("passed_without_stopping", "Reached the goal, and flew on."),
    _event("policy_error", "The policy failed, or gave an unusable action.", "policy"),
    _event("policy_stall", "The policy stopped answering.", "policy"),
    _event(
        "server_error",
        "The policy's server died, froze or refused. That says nothing of the policy.",
        "server",
    ),
    _event("program_error", "The program failed: its exit status was not 0.", "program"),
    _event("never_armed", "The program or the mission never armed the aircraft.", "program"),
    _event("timed_out", "The program or the mission had not ended in time.", "program"),
    Cause("tracking_error", "The vehicle did not follow its commands.", "vehicle"),
    Cause("estimator_error", "The vehicle was not where it thought it was.", "estimator"),
    _event("link_lost", "The link to the vehicle was lost.", "link"),
    _event("takeover", "Control was taken from the policy.", None),
    _event("interrupted", "Was stopped from outside, as by Ctrl-C.", None),
    Cause("safety_stop", "A safety limit ended the flight.", ends_flight=True),
    _event("motors_stopped", "A kill switch, a termination or a disarm came in the air.", None),
    _event("crash", "The autopilot reported a crash, or the aircraft fell freely.", None),
    _event("vehicle_failure", "The autopilot reported a failed motor or attitude.", "vehicle"),
    Cause("ended_in_air", "The log ends in the air, so what came after is not known.", None),
    Cause("unknown", "No single known cause explains it.", None),
)
CAUSES = {cause.name: cause for cause in _CAUSES}
"""SkyTwin's own causes by name. A flight that did not fail has the cause `none`."""
