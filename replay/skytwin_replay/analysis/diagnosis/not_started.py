"""Flights that no policy flew: dry runs, and those that ended before step 0."""

from dataclasses import replace

from skytwin_core.utils.arrays import vec3
from skytwin_replay.analysis.diagnosis import system
from skytwin_replay.analysis.diagnosis.events import survived
from skytwin_replay.analysis.diagnosis.fault import Fault, with_words
from skytwin_replay.analysis.verdict import Diagnosis
from skytwin_replay.episode.episode import Episode

_BEFORE = "Ended before the task began."


def has_started(episode: Episode) -> bool:
    """Return whether a flight reached step 0. One with no steps, as a log is, always counts."""
    if episode.metadata.spec is None or episode.metadata.sim:
        return True
    return episode.step_t_s is not None and len(episode.step_t_s) > 0 and not is_dry_run(episode)


def is_dry_run(episode: Episode) -> bool:
    if (recorded := episode.metadata.is_dry_run) is not None:
        return recorded
    idle = episode.step_t_s is None and episode.sent is None and episode.commanded is None
    return idle and episode.ending in ("stop", "budget")


def diagnose_unstarted(episode: Episode) -> Diagnosis:
    """Return the diagnosis of a dry run, or of a flight that ended before step 0.

    The mesh is not consulted, because a flight begins on the ground.
    """
    fault, findings = _ending(episode), survived(episode)
    if is_dry_run(episode):
        text = "A dry run: nothing was commanded, so there is nothing to judge."
        ended = fault.as_findings(episode) if fault.cause not in ("unknown", "interrupted") else ()
        return Diagnosis("none", text, findings=ended + findings)
    t_s, flown = fault.t_s, episode.flown
    position_m = vec3(flown.pose_at(t_s).position_m) if flown and t_s is not None else None
    text = f"{_BEFORE} {fault.text}"
    return Diagnosis(fault.cause, text, fault.layer, None, t_s, None, position_m, findings=findings)


def _ending(episode: Episode) -> Fault:
    event = next((event for event in episode.events if event.kind == episode.ending), None)
    t_s, layer = (event.t_s, event.layer) if event else (system.end_s(episode), None)
    if ended := system.ended_by(episode):
        # The policy had commanded nothing that could provoke a limit.
        return replace(ended, layer=layer) if ended.cause == "safety_stop" else ended
    at = "" if t_s is None else f" at {t_s:.1f} s"
    if episode.ending == "contact":
        return Fault("collision", with_words(f"There was contact{at}", event), t_s, layer)
    how = "was interrupted" if episode.ending == "interrupted" else "ends"
    return Fault("unknown", with_words(f"The flight {how}{at}", event), t_s, layer)
