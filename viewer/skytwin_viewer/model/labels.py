"""Scores and causes, for a reader who has not met them."""

from dataclasses import dataclass

from skytwin_core.utils.arrays import rounded
from skytwin_replay.runs.statistics import RATES

CAUSES = {
    "collision": "Touched something in the scene.",
    "never_moved": "Stayed at the start.",
    "budget_exhausted": "Was still on its way, or still searching, when its steps ran out.",
    "early_stop": "Followed the route, but stopped short.",
    "skipped_return": "Did the main stage, but not what follows it.",
    "shortcut": "Left the main stage, and cut across to the end.",
    "wrong_direction": "Flew the loop the other way round.",
    "wrong_altitude": "Right from above, but too high or too low.",
    "wrong_radius": "Circled the right place, too near or too far.",
    "wrong_target": "Made for another place, or did the manoeuvre there.",
    "flew_away": "Made for nothing, and ended much farther from the target.",
    "main_stage_cut": "Reached the lap, road or sweep, and left it early.",
    "overran": "Went on past the end of the main stage: another lap, or an overshoot.",
    "missed_return": "Did the main stage and set off for home, but did not get there.",
    "missed_goal": "Made for the right goal, and passed it or ended beside it.",
    "oscillation": "Used up its steps going to and fro, or stopping and starting.",
    "off_reference": "Did the task, but did not keep to the reference's path or heading.",
    "drift": "Strayed ever farther from the route.",
    "wrong_heading": "In the right places, facing the wrong way.",
    "stopped_too_far": "Stopped without reaching the goal.",
    "passed_without_stopping": "Reached the goal, and flew on.",
    "policy_error": "The policy failed, or gave an unusable action.",
    "policy_stall": "The policy stopped answering.",
    "server_error": "The policy's server died, froze or refused. That says nothing of the policy.",
    "tracking_error": "The vehicle did not follow its commands.",
    "estimator_error": "The vehicle was not where it thought it was.",
    "link_lost": "The link to the vehicle was lost.",
    "takeover": "Control was taken from the policy.",
    "safety_stop": "A safety limit ended the flight.",
    "unknown": "No single known cause explains it.",
}


@dataclass(frozen=True)
class Measure:
    key: str
    label: str
    meaning: str
    less_is_better: bool = False

    def text(self, value: float | None) -> str:
        if value is None:
            return "unknown"
        if self.key in RATES:
            return percent(value)
        return f"{value:.1f} m" if self.key.endswith("_m") else f"{value:.2f}"

    def change_text(self, change: float) -> str:
        if self.key in RATES:
            text = f"{rounded(100 * change, 1):+.1f} pts"
        else:
            text = (
                f"{rounded(change, 2):+.2f} m"
                if self.key.endswith("_m")
                else f"{rounded(change, 3):+.3f}"
            )
        return text.replace("-", "−")


@dataclass(frozen=True)
class ScoreSet:
    kind: str
    """`route` or `search`."""
    which: str
    """`metrics` or `official`."""
    title: str
    origin: str
    measures: tuple[Measure, ...]


_TCR = Measure("avg_tcr", "Avg. TCR", "The share of the route covered")
_NDTW = Measure("ndtw", "nDTW", "Likeness to the route, from 0 to 1")
_CSPL = Measure("cspl", "CSPL", "Success, weighted by path length")
_SEARCH = (
    Measure("success", "Success", "Stopped at the goal"),
    Measure("oracle_success", "Oracle success", "Was at the goal at some step"),
    Measure("dts_m", "To goal", "The distance left at the end", less_is_better=True),
    Measure("spl", "SPL", "Success, weighted by path length"),
    Measure("collision", "Collision", "Touched something", less_is_better=True),
)
_ROUTE = (
    Measure("success", "Success", "No collision, and on the route unless a traversal"),
    Measure("ntp", "Progress", "The share of stages passed (NTP)"),
    _TCR,
    _NDTW,
    Measure("collision", "Collision", "The body touched the mesh", less_is_better=True),
    _CSPL,
    Measure("task_done", "Task done", "Did what was asked, whatever its way there"),
)
_OFFICIAL_ROUTE = (
    Measure("sr", "Success", "Ended within 20 m of the route's end"),
    Measure("nsp", "Progress", "Where the end point lies (NSP)"),
    _TCR,
    _NDTW,
    Measure("cr", "Collision", "The centre crossed the mesh", less_is_better=True),
    _CSPL,
)
SCORE_SETS = (
    ScoreSet(
        "route",
        "metrics",
        "Routes · SkyTwin",
        "as the papers define them, with Task done added",
        _ROUTE,
    ),
    ScoreSet(
        "route",
        "official",
        "Routes · official",
        "as HUGE-Bench's scorer gives them",
        _OFFICIAL_ROUTE,
    ),
    ScoreSet("search", "metrics", "Searches · SkyTwin", "pooled over episodes", _SEARCH),
    ScoreSet("search", "official", "Searches · official", "as the evaluator reported", _SEARCH),
)


def percent(share: float) -> str:
    """Only all is 100 %, and only none is 0 %."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}" if 0 < share < 0.01 or 0.99 < share < 1 else f"{share:.0%}"
