"""Moving the blame to an injected fault that the gaps between the tracks cannot show."""

import math
from dataclasses import replace

import numpy as np

from skytwin_replay.analysis.causes import CAUSES
from skytwin_replay.analysis.diagnosis.events import scored_events
from skytwin_replay.analysis.diagnosis.fault import when
from skytwin_replay.analysis.diagnosis.injected.late_link import lateness
from skytwin_replay.analysis.diagnosis.system import end_s
from skytwin_replay.analysis.diagnosis.tracking_errors import LAG_S, disagreements
from skytwin_replay.analysis.verdict import Diagnosis, Finding
from skytwin_replay.episode.episode import Episode, Event, Layer
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_scene.mesh.swept_sphere import Contact

_SOON_S = 3.0
"""A policy that goes wrong this soon after its pictures did, having flown well, was misled."""
_WRONG_DEG, _GROSSLY_WRONG_DEG = 5.0, 25.0
"""The error of attitude that shows a sensor's fault: alone, and beside a vehicle's fault."""
_WHILE_S = 0.5
_UNTOLD = "so this flight cannot tell whether the policy is at fault. Fly it without the fault"


def with_injected_blamed(
    diagnosis: Diagnosis, episode: Episode, contact: Contact | None, rules: ScoringConfig
) -> Diagnosis:
    """Return a failure's diagnosis, allowing for the faults that were injected before it."""
    injected = scored_events(episode, "fault_injected")
    if not injected or diagnosis.cause in ("none", "policy_stall", "server_error"):
        return diagnosis
    ended_s = contact.t_s if contact else end_s(episode) or 0.0
    injected = [event for event in injected if event.t_s <= ended_s]
    if diagnosis.layer == "policy":
        began_s = _began_s(diagnosis, ended_s)
        if diagnosis.cause == "never_moved":  # It is dated at the start, before it can be known.
            began_s = min(began_s + _SOON_S, ended_s)
        diagnosis = _by_the_camera(diagnosis, episode, began_s)
        if diagnosis.layer == "policy" and _has_begun(injected, "link", began_s):
            diagnosis = _by_the_link(diagnosis, episode, contact, rules)
    elif diagnosis.layer in ("vehicle", "estimator"):
        diagnosis = _at_its_source(diagnosis, episode, injected, ended_s, rules)
    blamed = [event for event in injected if event.layer and event.layer == diagnosis.layer]
    return replace(diagnosis, findings=diagnosis.findings + _findings(episode, blamed))


def _began_s(diagnosis: Diagnosis, ended_s: float) -> float:
    """Return when the policy first erred. Flying towards a thing is no error until it is hit."""
    if diagnosis.t_s is None:
        return ended_s
    was_on_route = not any(finding.kind in CAUSES for finding in diagnosis.findings)
    return ended_s if diagnosis.cause == "collision" and was_on_route else diagnosis.t_s


def _has_begun(injected: list[Event], layer: Layer, by_s: float) -> bool:
    return any(event.layer == layer and event.t_s <= by_s + 1e-6 for event in injected)


def _by_the_camera(diagnosis: Diagnosis, episode: Episode, began_s: float) -> Diagnosis:
    """Take the blame from a policy that had read pictures which the faults had changed."""
    changes = scored_events(episode, "frames_altered", "frames_ruined")
    read = [event for event in changes if event.t_s <= began_s + 1e-6]
    if not read:
        return diagnosis
    first_s = read[0].t_s
    if ruined := next((event for event in read if event.kind == "frames_ruined"), None):
        since = when(episode, ruined.t_s)
        return _moved(diagnosis, "camera", f"Camera faults had ruined its pictures from {since}")
    altered = f"Camera faults had altered its pictures from {when(episode, first_s)}"
    if began_s - first_s <= _SOON_S <= first_s - episode.scored_span_s[0]:
        return _moved(diagnosis, "camera", f"{altered}, just before")
    return _moved(diagnosis, None, f"{altered}, {_UNTOLD}")


def _by_the_link(
    diagnosis: Diagnosis, episode: Episode, contact: Contact | None, rules: ScoringConfig
) -> Diagnosis:
    late = None if diagnosis.cause == "policy_error" else lateness(episode, contact, rules)
    if late is None:
        return diagnosis
    cost = f"It flew {late.flown_m:.1f} m in one round trip of its link"
    if late.verdict == "link":
        return _moved(diagnosis, "link", f"{cost}, which covers the overshoot")
    return _moved(diagnosis, None, f"{cost}, {_UNTOLD}")


def _at_its_source(
    diagnosis: Diagnosis,
    episode: Episode,
    injected: list[Event],
    ended_s: float,
    rules: ScoringConfig,
) -> Diagnosis:
    """Follow a failure of the tracking or of the estimate back to the fault that brought it on.

    A tumble spoils the estimate, and a bad estimate or a late link spoils the tracking.
    """
    began_s = _began_s(diagnosis, ended_s)
    has_sensor_fault = _has_begun(injected, "estimator", began_s)
    # A wind that always blew has no event.
    has_vehicle_fault = _has_begun(injected, "vehicle", began_s) or episode.metadata.has_wind
    if diagnosis.layer == "estimator":
        if has_vehicle_fault and not has_sensor_fault and _overturned(episode):
            return _moved(diagnosis, "vehicle", "A fault of the vehicle had overturned it")
        return diagnosis
    if has_sensor_fault and (
        _attitude_was_wrong(episode, began_s, grossly=has_vehicle_fault)
        or (not has_vehicle_fault and _position_error_m(episode) > rules.tolerance_m)
    ):
        return _moved(diagnosis, "estimator", "A sensor's fault had put its estimate wrong")
    is_late = episode.metadata.link_delay_s > LAG_S / 2 and _has_begun(injected, "link", began_s)
    if is_late and not has_vehicle_fault:
        return _moved(diagnosis, "link", "Its setpoints were reaching it late")
    return diagnosis


def _position_error_m(episode: Episode) -> float:
    found = (each for each in disagreements(episode) if each.layer == "estimator")
    return max((float(each.gaps_m.max()) for each in found), default=0.0)


def _attitude_was_wrong(episode: Episode, at_s: float, grossly: bool) -> bool:
    """Return whether the estimate's attitude had been wrong for a while by a time."""
    true, estimated = episode.flown, episode.estimated
    if true is None or estimated is None:
        return False
    rows = np.flatnonzero(np.abs(estimated.t_s - at_s + _WHILE_S / 2) <= _WHILE_S / 2)
    alike = [abs(true.pose_at(estimated.t_s[row]).wxyz @ estimated.wxyz[row]) for row in rows]
    least_rad = math.radians(_GROSSLY_WRONG_DEG if grossly else _WRONG_DEG)
    return bool(alike) and bool(np.median(alike) < math.cos(least_rad / 2))


def _overturned(episode: Episode) -> bool:
    """Return whether the body leant past the level, in the scored part."""
    flown = episode.flown
    return flown is not None and bool((np.sum(flown.wxyz[:, 1:3] ** 2, axis=1) > 0.5).any())


def _moved(diagnosis: Diagnosis, layer: Layer | None, why: str) -> Diagnosis:
    return replace(diagnosis, layer=layer, summary=f"{diagnosis.summary} {why}.")


def _findings(episode: Episode, events: list[Event]) -> tuple[Finding, ...]:
    return tuple(
        Finding(
            event.kind,
            f"A fault was injected at {when(episode, event.t_s)}. {event.text}",
            episode.step_at(event.t_s),
            event.t_s,
        )
        for event in events
    )
