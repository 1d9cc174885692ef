"""How a flight went, in everyday words."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from skytwin_replay.analysis.collisions import reasons
from skytwin_replay.analysis.diagnosis.not_started import is_dry_run
from skytwin_replay.analysis.verdict import Diagnosis
from skytwin_replay.episode.episode import ORDINARY_ENDINGS, Layer
from skytwin_replay.runs.summary import is_undecided
from skytwin_viewer.model.audience.crash import crash_in_words
from skytwin_viewer.model.audience.view import AudienceView
from skytwin_viewer.model.audience.words import PILOT, plain, plain_stage, seconds
from skytwin_viewer.model.episode.story import StoryLine, key_to, status_of, told_story
from skytwin_viewer.model.query import cause_in_words

HEADLINES = {
    "collision": "Crashed",
    "never_moved": "Never set off",
    "budget_exhausted": "Ran out of time",
    "early_stop": "Stopped too soon",
    "skipped_return": "Left out the last part",
    "shortcut": "Took a shortcut",
    "wrong_direction": "Went round the wrong way",
    "wrong_altitude": "Flew at the wrong height",
    "wrong_radius": "Circled at the wrong distance",
    "wrong_target": "Went to the wrong place",
    "flew_away": "Flew away",
    "main_stage_cut": "Broke off early",
    "overran": "Went too far",
    "missed_return": "Did not get back",
    "missed_goal": "Missed its goal",
    "oscillation": "Could not make up its mind",
    "off_reference": "Did it, but not as planned",
    "drift": "Drifted off course",
    "wrong_heading": "Faced the wrong way",
    "stopped_too_far": "Stopped too far away",
    "passed_without_stopping": "Flew past its goal",
    "policy_error": "The software failed",
    "policy_stall": "The software froze",
    "server_error": "A computer failed",
    "program_error": "The program failed",
    "never_armed": "Never started",
    "timed_out": "Ran out of time",
    "tracking_error": "Did not follow its orders",
    "estimator_error": "Lost track of its position",
    "link_lost": "Lost its connection",
    "takeover": "Control was taken over",
    "interrupted": "Stopped from outside",
    "safety_stop": "Stopped for safety",
    "motors_stopped": "Motors stopped in the air",
    "crash": "Crashed",
    "vehicle_failure": "The drone broke down",
    "ended_in_air": "The record breaks off",
    "unknown": "Failed",
}
_SENTENCES = {
    "budget_exhausted": "It had not finished when the flight ended.",
    "passed_without_stopping": "It reached its goal, but did not stop there.",
    "policy_error": "The piloting software failed, or gave an impossible order{at}.",
    "policy_stall": "The piloting software stopped answering{at}.",
    "server_error": "The computer that ran the piloting software stopped serving it{at}.",
    "program_error": "The flight program ended with an error{at}.",
    "never_armed": "Its motors were never started.",
    "timed_out": "The flight had not ended in the time allowed.",
    "tracking_error": "The drone did not go where it was told to{since}.",
    "estimator_error": "The drone did not know where it really was{since}.",
    "link_lost": "The connection to the drone was lost{at}.",
    "takeover": "Control was taken away from the piloting software{at}.",
    "interrupted": "The flight was stopped from outside{at}.",
    "safety_stop": "A safety rule stepped in{at}.",
    "motors_stopped": "Its motors were switched off in the air{at}.",
    "crash": "It fell, or reported a crash{at}.",
    "vehicle_failure": "The drone reported that a motor or its balance had failed{at}.",
    "ended_in_air": "The record ends in the air, so what came after is not known.",
    "unknown": "No single cause explains it.",
}
"""For the causes whose own summaries are technical. The others' are only reworded."""
AT_FAULT: dict[Layer, str] = {
    "policy": PILOT,
    "vehicle": "the drone itself",
    "estimator": "its sense of position",
    "link": "the connection",
    "camera": "its camera",
    "scene": "the 3D model of the site",
    "server": "the computer that piloted it",
    "program": "the flight program",
    "mission": "the flight plan",
}
_AFTERWARDS = {"holds": "It then came to a hover.", "landed": "It then landed."}
_UNCHECKED = {
    **dict.fromkeys(
        (reasons.NO_MESH, reasons.IN_EMPTY_AIR), "there is no 3D model of the site to check against"
    ),
    reasons.NOT_STARTED: "the task never began",
    **dict.fromkeys(
        (reasons.NEVER_ARMED, reasons.NEVER_TOOK_OFF, reasons.NOT_UP_YET), "it never flew"
    ),
    **dict.fromkeys(
        (reasons.NO_POSITION, reasons.ROUNDED, reasons.AFTER_JUMP, reasons.GAP),
        "its position is not known well enough",
    ),
    **dict.fromkeys(
        (reasons.STILL_FALLING, reasons.NO_VERDICT, reasons.STILL_MOVING),
        "the record ends too soon",
    ),
}
_MISFIT = "the 3D model of the site does not match the whole flight"


@dataclass(frozen=True)
class PlainVerdict:
    """What the closing card says."""

    success: bool | None
    headline: str
    text: str
    at_fault: str = ""


def plain_verdict(view: AudienceView) -> PlainVerdict:
    result = view.entry.result
    if (diagnosis := result.diagnosis) is None:
        return PlainVerdict(None, "Not finished", "The flight has not ended, or its record is cut.")
    if diagnosis.cause == "none":
        headline, text = _no_fault(view)
        return PlainVerdict(result.success, headline, _joined(text, _unchecked(view)))
    if diagnosis.cause == "unknown" and is_undecided(result):
        text = "The record does not show whether anything went wrong."
        return PlainVerdict(None, "Not known", _joined(text, _unchecked(view)))
    crash = f"It {crash_in_words(view)}."
    has_crashed = diagnosis.cause == "collision" or view.crash_s is not None
    text = _joined(lead_up(view), crash if has_crashed else _afterwards(view))
    if any(finding.kind == "fault_injected" for finding in diagnosis.findings):
        text = _joined(text, "A fault was added on purpose, as a test.")
    is_open = diagnosis.cause in ("server_error", "ended_in_air", "interrupted")
    return PlainVerdict(
        result.success if is_open else False,
        HEADLINES.get(diagnosis.cause) or cause_in_words(diagnosis.cause).capitalize(),
        text if has_crashed else _joined(text, _unchecked(view)),
        f"at fault: {AT_FAULT[diagnosis.layer]}" if diagnosis.layer else "",
    )


def lead_up(view: AudienceView) -> str:
    """Return what went wrong, apart from any crash that it led to."""
    diagnosis, ending = view.entry.result.diagnosis, view.episode.ending
    if diagnosis is None or diagnosis.cause == "none":
        return ""
    if diagnosis.cause in _SENTENCES:
        return _sentence(diagnosis.cause, diagnosis.t_s)
    if diagnosis.cause != "collision":
        return plain(diagnosis.summary, view, first_only=True)
    ended_s = view.whole.span_s[1]
    if ending in _SENTENCES and view.crash_s is not None and view.crash_s > ended_s:
        return _sentence(str(ending), ended_s)
    return _left_route(diagnosis, view)


def plain_story(view: AudienceView) -> list[StoryLine]:
    """Return the story's own lines, reworded."""
    return [
        replace(line, text=plain(line.text, view), stage=plain_stage(line.stage), reason="")
        for line in told_story(view.entry.result)
    ]


def key_to_signs(lines: Sequence[StoryLine]) -> str:
    """Return what the story's signs mean, where one might be taken for a verdict."""
    return key_to(lines).replace("off the reference", "not as planned")


def _sentence(cause: str, t_s: float | None) -> str:
    at, since = ("" if t_s is None else f"{word} {seconds(t_s)}" for word in (" at", ", from"))
    return _SENTENCES[cause].format(at=at, since=since)


def _left_route(diagnosis: Diagnosis, view: AudienceView) -> str:
    """Return when a flight that was to crash left its route, if it did so well before."""
    error, left_s, crash_s = view.traces.get("error"), diagnosis.t_s, view.crash_s
    if error is None or left_s is None or crash_s is None or left_s > crash_s - 1:
        return ""
    is_off = (error.values[error.t_s <= crash_s][-1:] > view.entry.rules.tolerance_m).any()
    return f"It left its route at {seconds(left_s)}." if is_off else ""


def _no_fault(view: AudienceView) -> tuple[str, str]:
    result, log = view.entry.result, view.episode.metadata.log
    if is_dry_run(view.episode):
        return "A rehearsal", "The drone was given no orders, so there is nothing to judge."
    if (apart := view.traces.get("original")) is not None:
        return "Flown again", f"It was at most {apart.values.max():.1f} m from the original flight."
    if result.is_reference:
        return "An example flight", "It shows how the task should be flown."
    if result.success and result.is_search and view.target:
        return "Found it", f"It found {view.target.name}, stopped there, and hit nothing."
    if result.success:
        is_own = any(status_of(result, stage) == "other_way" for stage in result.stages)
        way = ", by a way of its own" if is_own else ""
        return "Task done", f"It did what it was asked{way}, and hit nothing."
    if log and not log.has_state:
        return "No fault found", "The record holds only the path, and not what the drone reported."
    return "No fault found", "Nothing in the record shows a fault."


def _afterwards(view: AudienceView) -> str:
    is_ordinary = view.episode.ending in ORDINARY_ENDINGS
    return "" if is_ordinary else _AFTERWARDS.get(view.entry.result.run_out or "", "")


def _unchecked(view: AudienceView) -> str:
    why = view.entry.result.why_unchecked
    return f"Whether it hit anything is not known: {_UNCHECKED.get(why, _MISFIT)}." if why else ""


def _joined(*sentences: str) -> str:
    return " ".join(filter(None, sentences))
