"""The analysis's sentences and names, said without its terms."""

import re
from collections.abc import Iterable

from skytwin_viewer.model.episode.view import EpisodeView

PILOT = "the piloting software"

_PHRASES = [
    (re.compile(pattern), plain)
    for pattern, plain in (
        (r"(Whether the goal was in view is not known): .*", r"\1."),
        (r"; the goal was (never seen|seen|approached)[a-z ]*\.$", "."),
        (r"; only the console log .*", "."),
        (r" in the stage “.*”", " throughout"),
        (r"the reference's height", "the planned height"),
        (r"\b(above|below) the reference\b", r"\1 the planned height"),
        (r"\bthe reference\b", "the planned route"),
        (r"\bthe policy's server\b", "the computer that piloted it"),
        (r"\bThe policy's server\b", "The computer that piloted it"),
        (r"\bthe policy\b", PILOT),
        (r"\bThe policy\b", PILOT.capitalize()),
        (r"\b(out of|up its) steps\b", r"\1 time"),
        (r"\bobservations\b", "pictures"),
        (r"\bthe ([\d.]+) m radius\b", r"the \1 m goal zone"),
        (r"\bthe spot \(-?\d+, -?\d+\)", "another spot"),
        (r"\boff its heading\b", "from the right direction"),
        (r"\bthe scene hid it\b", "something hid it"),
        (r"\ba leg of ", ""),
        (r"\bsweep\b", "survey pattern"),
        (r"\btimes its radius\b", "times the planned size"),
        (r"\bcollided\b", "crashed"),
        (r"\bCollided\b", "Crashed"),
    )
]
_MOMENT = re.compile(r"\bstep (\d+)\b|(?:(?<=at )|(?<=by )|(?<=to )|(?<=from ))(\d+\.\d) s\b")
_NO_TIME = re.compile(r"\bfrom ([\d.]+ s) to \1")
_CRASH = re.compile(r"\b([Cc]rashed) at step \d+")
_NAME = re.compile("\0(\\d+)\0")
_STAGES = {
    "enter": "join",
    "orbit": "circle",
    "face start": "turn back",
    "path": "cross",
    "sweep": "survey",
}
_MODES = {
    mode: plain
    for plain, modes in {
        "flown by software": ("Offboard", "Guided", "Guided nogps", "SDK control"),
        "on its flight plan": ("Mission", "Auto"),
        "holding still": ("Hold", "Brake"),
        "taking off": ("Takeoff", "VTOL takeoff", "Assisted takeoff"),
        "returning home": ("Return", "Smart return", "Auto return"),
        "landing": ("Land", "Precision land", "Forced landing", "Descend"),
        "circling": ("Orbit", "Circle", "Hotpoint"),
        "following": ("Follow", "Follow target"),
        "motors cut": ("Termination",),
        "flown by hand": (
            *("Manual", "Acro", "Rattitude", "Attitude", "Stabilized", "Stabilize", "Sport"),
            *("Altitude", "Altitude cruise", "Alt hold", "Drift"),
            *("Position", "Position slow", "Poshold", "Loiter"),
        ),
    }.items()
    for mode in modes
}


def seconds(t_s: float) -> str:
    """Return a moment on the clock. Like the clock, it counts only the seconds that are over."""
    return f"{int(round(t_s, 1))} s" if t_s >= 10 else f"{round(t_s, 1):g} s"


def plain(text: str, view: EpisodeView, first_only: bool = False) -> str:
    """Return the analysis's words with seconds for steps, and everyday words for its terms.

    The names of places stay as they are. `first_only` keeps only the first sentence.
    """
    diagnosis = view.entry.result.diagnosis
    names = [name for name in (view.entry.result.target, diagnosis and diagnosis.place) if name]
    text = _without(names, text)
    if first_only:
        text = re.split(r"(?<=\.) (?=[A-Z])", text)[0]
    for pattern, everyday in _PHRASES:
        text = pattern.sub(everyday, text)
    if view.contact:  # A step is counted at its end, which may be a second after the contact.
        text = _CRASH.sub(rf"\1 at {seconds(view.contact.t_s)}", text)
    text = _NO_TIME.sub(r"at \1", _MOMENT.sub(lambda found: _moment(found, view), text))
    return _NAME.sub(lambda found: f"the {names[int(found[1])]}", text)


def plain_stage(name: str) -> str:
    return _STAGES.get(name, name)


def plain_mode(name: str) -> str:
    """Return what an autopilot's flight mode means, or its own name if that is not known."""
    return _MODES.get(name, name)


def _without(names: Iterable[str], text: str) -> str:
    """Return the text with a numbered stand-in for each name."""
    text = text.replace("\0", "")
    for number, name in enumerate(names):
        text = re.sub(rf"\bthe {re.escape(name)}(?!\w)", f"\0{number}\0", text)
    return text


def _moment(found: re.Match[str], view: EpisodeView) -> str:
    if found[1] is None:
        return seconds(float(found[2]))
    times_s = view.step_times_s
    return seconds(float(times_s[min(int(found[1]), len(times_s) - 1)]))
