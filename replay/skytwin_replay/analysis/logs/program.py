"""The verdict on an episode of `sim`, which speaks of the program or the mission."""

import math
from contextlib import suppress
from dataclasses import replace

from skytwin_replay.analysis.diagnosis import system
from skytwin_replay.analysis.diagnosis.fault import Fault, with_words
from skytwin_replay.analysis.verdict import Diagnosis, Finding
from skytwin_replay.episode import sim
from skytwin_replay.episode.episode import Episode, Event, Layer

_COME_FIRST = ("collision", "motors_stopped", "crash", "link_lost", "interrupted")
"""A program's failure does not take the place of these causes, which may well have led to it."""


def first_event(episode: Episode, kind: str) -> Event | None:
    return next((event for event in episode.events if event.kind == kind), None)


def sim_outcome(episode: Episode) -> sim.SimOutcome | None:
    """Return the exit status and the pace of a simulation, or None for any other episode."""
    if (info := episode.metadata.sim) is None:
        return None
    status, factor = (_number(episode, kind) for kind in (sim.EXIT_STATUS, sim.REAL_TIME_FACTOR))
    frames = sim.frame_counts(event.text for event in episode.events if event.kind == sim.FRAMES)
    return sim.SimOutcome(None if status is None else int(status), info.speed, factor, frames)


def layer_in_command(episode: Episode) -> Layer:
    info = episode.metadata.sim
    return "mission" if info and info.flown_by == "mission" else "program"


def diagnose_unflown(episode: Episode) -> Diagnosis:
    """Return the diagnosis of a simulation in which the aircraft never left the ground."""
    layer, was_armed = layer_in_command(episode), first_event(episode, "armed")
    if was_armed:
        own = Fault("never_moved", "The aircraft was armed, but never took off.", None, layer)
    elif refused := first_event(episode, sim.REFUSED):
        own = Fault("never_armed", refused.text, refused.t_s, layer)
    else:
        said = [event for event in episode.events if event.kind == "message"]
        last = next((e for e in reversed(said) if "arm" in e.text.lower()), None)
        text = "The aircraft was never armed" + (". The autopilot said" if last else "")
        own = Fault("never_armed", with_words(text, last), None, layer)
    first = system.ended_by(episode) or _failure(episode)
    fault = first.beside(own) if first else own
    findings = fault.as_findings(episode)[1:]
    return Diagnosis(fault.cause, fault.text, fault.layer, None, fault.t_s, findings=findings)


def with_program_told(diagnosis: Diagnosis, episode: Episode) -> Diagnosis:
    """Return the diagnosis with the program or the mission in a policy's place."""
    layer = layer_in_command(episode)
    findings = tuple(replace(f, text=_reworded(f.text, layer)) for f in diagnosis.findings)
    diagnosis = replace(diagnosis, summary=_reworded(diagnosis.summary, layer), findings=findings)
    if diagnosis.layer == "policy":
        # A mission is its own reference, so it can be at fault only for what lies on its route.
        is_off_route = diagnosis.cause != "collision" or any(
            finding.kind not in ("near_miss", "touchdown", "reset") for finding in findings
        )
        diagnosis = replace(diagnosis, layer=None if layer == "mission" and is_off_route else layer)
    if (failure := _failure(episode)) is None:
        return diagnosis
    began_s = math.inf if diagnosis.t_s is None else diagnosis.t_s
    is_others = diagnosis.layer not in (layer, None) and began_s < (failure.t_s or 0.0)
    if diagnosis.cause in _COME_FIRST or is_others:
        return replace(diagnosis, findings=failure.as_findings(episode) + findings)
    if diagnosis.cause != "none":
        findings = (Finding(diagnosis.cause, diagnosis.summary, None, diagnosis.t_s), *findings)
    told = Diagnosis(failure.cause, failure.text, failure.layer, None, failure.t_s)
    return replace(told, findings=findings, story=diagnosis.story)


def _failure(episode: Episode) -> Fault | None:
    """Return the fault of a program that failed, or of whatever ran out of time."""
    # A program that waits in vain for an aircraft with injected faults may have done nothing wrong.
    has_faults = episode.metadata.has_wind or first_event(episode, "fault_injected")
    layer = None if has_faults else layer_in_command(episode)
    if late := first_event(episode, sim.TIMED_OUT):
        return Fault("timed_out", late.text, late.t_s, layer)
    exited, status = first_event(episode, sim.EXIT_STATUS), _number(episode, sim.EXIT_STATUS)
    if exited is None or not status:
        return None
    how = (
        f"exited with status {status:.0f}" if status > 0 else f"was killed by signal {-status:.0f}"
    )
    last = next((event for event in reversed(episode.events) if event.kind == sim.OUTPUT), None)
    text = f"The program {how} at {exited.t_s:.1f} s" + (". It last said" if last else "")
    return Fault("program_error", with_words(text, last), exited.t_s, layer)


def _number(episode: Episode, kind: str) -> float | None:
    event = first_event(episode, kind)
    with suppress(ValueError):
        if event and math.isfinite(number := float(event.text)):
            return number
    return None


def _reworded(text: str, layer: Layer) -> str:
    return text.replace("the policy", f"the {layer}")
