"""The two sets of scores, side by side and never mixed."""

from dataclasses import dataclass

from skytwin_replay.analysis.result import Result

_ROUTE = (
    (
        "Success",
        "success",
        "sr",
        "Ours: kept to the reference, or did a traversal by any way, with no collision. "
        "Official: ends within 20 m.",
    ),
    ("Task done", "task_done", "", "It did what the instruction asked, whatever its way there."),
    (
        "Progress",
        "ntp",
        "nsp",
        "Ours: stages passed (NTP). Official: where the end point lies (NSP).",
    ),
    ("Avg. TCR", "avg_tcr", "avg_tcr", "The share of the route that the flight came near."),
    ("nDTW", "ndtw", "ndtw", "How alike the two paths are, in order."),
    (
        "Collision",
        "collision",
        "cr",
        "Ours: a sphere touches the mesh. Official: a point crosses it.",
    ),
    ("CSPL", "cspl", "cspl", "Success, weighted by path length."),
)
_SEARCH = (
    ("Success", "success", "success", "Stopped within the radius of the goal."),
    ("Oracle success", "oracle_success", "oracle_success", "Was within the radius at some step."),
    ("To goal (m)", "dts_m", "dts_m", "The distance left at the end (DTS)."),
    ("SPL", "spl", "spl", "Success, weighted by path length."),
    ("Collision", "collision", "collision", "Any contact."),
)
_YES_OR_NO = ("success", "task_done", "oracle_success", "collision")
_UNKNOWN = {"collision": "not checked", "task_done": "unknown"}


@dataclass(frozen=True)
class Row:
    label: str
    hint: str
    ours: str
    official: str | None


def score_table(result: Result) -> list[Row]:
    ours, official = result.metrics | {"success": result.success}, result.official
    rows = []
    for label, key, official_key, hint in _SEARCH if result.is_search else _ROUTE:
        if key in ours:
            theirs = _text(key, official.get(official_key)) if official and official_key else None
            rows.append(Row(label, hint, _text(key, ours[key]), theirs))
    return rows


def _text(key: str, value: float | None) -> str:
    if value is None:
        return _UNKNOWN.get(key, "–")
    if key in _YES_OR_NO:
        return "yes" if value else "no"
    return f"{value:.2f}"
