"""The few figures that close a film or a presentation, and the captions that say what it shows."""

import numpy as np

from skytwin_replay.episode.episode import RolloutRows, SearchOutcome
from skytwin_replay.episode.metadata import Metadata
from skytwin_viewer.model.audience.view import AudienceView
from skytwin_viewer.model.audience.words import seconds
from skytwin_viewer.model.episode import observations
from skytwin_viewer.model.episode.marks import short_name
from skytwin_viewer.model.episode.trajectories import TAKE_OFF
from skytwin_viewer.model.labels import percent

_WITHOUT_PHYSICS = "in a simulation without physics"
_MAYBE_REAL = "on a real drone or in another simulator"
_VEHICLES = {
    "kinematic": _WITHOUT_PHYSICS,
    "quadrotor": "in a physics simulation",
    "px4": "in a simulation with real autopilot software",
    "ardupilot": "in a simulation with real autopilot software",
    "hitl": "in a simulation with a real autopilot",
}
_COMMANDERS = {
    "program": "A flight program",
    "mission": "A flight plan",
    "outside": "An outside pilot or program",
}
ORIGINAL = "the original flight"
_PICTURES = {
    observations.RECORDED: "what it saw",
    observations.FROM_VIDEO: "what it saw",
    observations.REAL: "the real camera",
    observations.RENDERED: "its view, redrawn",
}


def figures(view: AudienceView) -> dict[str, str]:
    """Return the closing card's figures by their labels. None of them needs a definition."""
    result, flown = view.entry.result, view.episode.flown
    metrics, (start_s, end_s), found = result.metrics, view.span_s, {}
    if "task_done" in metrics:
        found["Task done"] = _yes_or_no(metrics["task_done"])
    if (covered := metrics.get("avg_tcr")) is not None and view.span_s == view.whole.span_s:
        found["Route covered"] = percent(covered)
    if result.is_search:
        found["Found it"] = _yes_or_no(result.success)
        if (left_m := metrics.get("dts_m")) is not None and view.crash_s is None:
            found["Ended from goal"] = f"{left_m:,.1f} m"
    if flown is not None:
        found["Part shown" if _has_take_off(view) else "Flew for"] = seconds(end_s - start_s)
    if flown is not None and not result.is_scored:
        away_m = np.linalg.norm(flown.positions_m - flown.positions_m[0], axis=1).max()
        found["Farthest from start"] = f"{away_m:,.0f} m"
        found["Range of height"] = f"{np.ptp(flown.positions_m[:, 2]):,.1f} m"
    return found | {"Hit something": _yes_or_no(metrics.get("collision"))}


def title_of(view: AudienceView) -> str:
    """Return the instruction, or else the flight's name."""
    result = view.entry.result
    return f"“{result.instruction}”" if result.instruction.strip() else f"Flight: {result.name}"


def what_flew(view: AudienceView) -> str:
    """Return what flew, in words that let nobody take a simulation for a real flight."""
    episode, flown = view.episode, view.episode.metadata.flown
    if episode.is_reference:
        return "An example flight from a training set"
    if flown.policy and flown.vehicle:
        unknown = _MAYBE_REAL if episode.metadata.aircraft else f"on {flown.vehicle.kind}"
        return f"{_pilot(episode.metadata)}, {_VEHICLES.get(flown.vehicle.kind, unknown)}"
    if isinstance(episode.reported, RolloutRows):
        return f"Piloting software, {_WITHOUT_PHYSICS}"
    if isinstance(episode.reported, SearchOutcome):
        return "Piloting software, in a simulation"
    return "Replayed from a flight record"


def remarks(view: AudienceView) -> str:
    """Return where it flew, and what else must be known to read the picture rightly."""
    scene, found = view.scene, ["no 3D model of the site"]
    if scene is not None:
        kinds = {
            "made up": scene.synthetic,
            "rough picture": scene.splats_untrained,
            "shapes only": scene.splats is None,
            "outlines are estimated": scene.mesh is None,
        }
        said = ", ".join(kind for kind, holds in kinds.items() if holds)
        found = [f"site: {scene.name}" + (f" ({said})" if said else "")]
    if view.episode.nominal_clock:
        found.append("times are assumed")
    if (start_s := view.span_s[0]) >= 1:
        found.append(f"shown from {seconds(start_s)} on its clock")
    return " · ".join(found)


def route_label(view: AudienceView) -> str:
    """Return what the dashed line is, such as `planned route round the windmill`."""
    route = "a shortest way" if view.episode.task.is_search else "planned route"
    if any(mark.label.startswith("waypoint") for mark in view.marks):
        return f"{route} through the waypoints"
    target = view.target
    return f"{route} {target.relation} {short_name(target.name)}" if target else route


def path_label(view: AudienceView) -> str:
    return "path flown, red if far off" if "error" in view.traces else "path flown"


def picture_label(origin: str, before_s: float = 0.0) -> str:
    """Return what a camera's picture is, and how long before the crash it is from."""
    label = _PICTURES.get(origin, "a simulated view")
    return f"{label}, {max(before_s, 1):.0f} s before" if before_s else label


def _pilot(metadata: Metadata) -> str:
    policy = metadata.flown.policy
    assert policy is not None
    if metadata.sim:
        return _COMMANDERS[metadata.sim.flown_by]
    if metadata.refly:
        return "A recorded flight's orders, flown again"
    if metadata.dry_run:
        return "A rehearsal with no orders"
    if policy.kind == "scripted fault":
        return "A pilot scripted to make a mistake"
    is_scripted = policy.kind == "expert" or policy.kind.startswith("scripted")
    who = "A scripted pilot" if is_scripted else "Piloting software"
    if isinstance(model := policy.settings.get("model"), str):
        who = f"The AI model {model}"
    is_told = policy.kind == "expert" or policy.settings.get("privileged")
    return f"{who} that was told the way" if is_told else who


def _has_take_off(view: AudienceView) -> bool:
    """Return whether it was in the air before the part that is shown."""
    return any(part.name == TAKE_OFF for part in view.whole.unscored)


def _yes_or_no(value: float | None) -> str:
    return "unknown" if value is None else "yes" if value else "no"
