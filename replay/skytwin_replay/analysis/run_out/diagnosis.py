"""What happened after a flight's ending, as a part of its diagnosis."""

from dataclasses import replace

from skytwin_core.utils.arrays import vec3
from skytwin_replay.analysis.diagnosis import system
from skytwin_replay.analysis.diagnosis.collision import struck
from skytwin_replay.analysis.diagnosis.fault import Fault, when
from skytwin_replay.analysis.places import Places
from skytwin_replay.analysis.run_out.outcome import RunOut
from skytwin_replay.analysis.verdict import Diagnosis, Finding
from skytwin_replay.episode.episode import ORDINARY_ENDINGS, Episode, Layer


def with_run_out_told(
    diagnosis: Diagnosis, episode: Episode, run_out: RunOut | None, places: Places
) -> Diagnosis:
    """Return the diagnosis with how the aircraft ended up, unless that went as it should.

    A crash becomes the cause, and is blamed on the layer that ended the flight.
    """
    if run_out is None or diagnosis.cause == "collision":
        return diagnosis
    if run_out.crash_s is not None:
        return _crashed(diagnosis, episode, run_out, places)
    if episode.ending in ORDINARY_ENDINGS and run_out.outcome != "still_moving":
        return diagnosis
    t_s = episode.scored_span_s[1] + run_out.took_s
    finding = Finding("run_out", _sentence(run_out), episode.step_at(t_s), t_s)
    return replace(diagnosis, findings=(*diagnosis.findings, finding))


def _sentence(run_out: RunOut) -> str:
    if run_out.outcome == "holds":
        return f"After the ending it came to a hover, within {run_out.distance_m:.1f} m."
    if run_out.outcome == "landed":
        return f"After the ending it landed, within {run_out.distance_m:.1f} m."
    if run_out.outcome == "still_moving":
        return (
            f"{run_out.took_s:.1f} s after the ending, when the record ends, it had not come to "
            f"rest, and was moving at {run_out.speed_m_s:.1f} m/s."
        )
    return "The record does not show how it ended up after the ending."


def _layer(own: Diagnosis, ended: Fault | None) -> Layer | None:
    """Return the layer that ended the flight, or else the part of the system that had failed."""
    if ended:
        return own.layer if own.cause == ended.cause else ended.layer
    return own.layer if own.layer in ("vehicle", "estimator", "link") else None


def _crashed(own: Diagnosis, episode: Episode, run_out: RunOut, places: Places) -> Diagnosis:
    assert episode.flown is not None
    ended, end_s = system.ended_by(episode), float(episode.flown.t_s[-1])
    ending = ended.text if ended else f"The flight ended at {when(episode, end_s)}."
    surface = struck(run_out.contact, places) if run_out.contact else "a surface"
    crash = f"It hit {surface} {run_out.took_s:.1f} s later, moving at {run_out.speed_m_s:.1f} m/s."
    is_fault = own.cause not in ("none", "unknown")
    earlier = (Finding(own.cause, own.summary, own.step, own.t_s),) if is_fault else ()
    return replace(
        own,
        cause="collision",
        summary=f"{ending} {crash}",
        layer=_layer(own, ended),
        step=episode.step_at(end_s),
        t_s=end_s,
        stage=own.stage if own.cause == episode.ending else None,
        position_m=vec3(episode.flown.positions_m[-1]),
        contact_step=episode.step_at(end_s),
        findings=earlier + own.findings,
    )
