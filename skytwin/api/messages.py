"""Rewording of messages for callers of the Python API.

Messages are written, cached and stored in the command line's terms, as in `Pass --scene`. Each
function of the API rewords what leaves it, so that its caller reads `Pass scene=` instead.
"""

import functools
import logging
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, ParamSpec, TypeVar

from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.analysis.result import Result
from skytwin_replay.episode.episode import Episode
from skytwin_replay.runs.probes.result import Probe

Spellings = Mapping[str, str]
"""From a flag to what a function takes in its place. `{}` stands for the flag's value."""


def _keywords(*names: str) -> dict[str, str]:
    return {f"--{name.replace('_', '-')}": f"{name}={{}}" for name in names}


READING: Spellings = _keywords("stages", "tasks", "msgs")
SCORING: Spellings = {
    **_keywords("heights_from"),
    **READING,
    **_keywords("scene", "scenes", "origin", "heading", "reference"),
    "--radius": 'rules["goal_radius_m"]',
}
FLYING: Spellings = {
    **_keywords("scene", "task", "policy", "vehicle", "interface"),
    **_keywords("seed", "target", "length", "out"),
    "--lod": "lod_px=",
    "--latency": "latency_s=",
    "--timeout": "timeout_s=",
    "--warm-up": "warm_up_s=",
    "--arm": "arm=True",
    "--dry-run": "dry_run=True",
    "--connect": "the vehicle's connect={}",
    "--placement": "the vehicle's placement={}",
    "--fence": "the vehicle's `fence`, a table of radius_m, floor_m and ceiling_m",
    "--simulator": "the vehicle's simulator=True",
    "--px4": "the vehicle's px4=",
    "--ardupilot": "the vehicle's ardupilot=",
}
SIMULATING: Spellings = {
    **_keywords("scene", "vehicle", "start", "run", "mission", "reference", "speed", "out"),
    "--px4": "the vehicle's px4=",
    "--ardupilot": "the vehicle's ardupilot=",
}
PROBING: Spellings = {
    **_keywords("scene", "scenes", "stages", "tasks", "policy", "interface"),
    **_keywords("budget", "step", "out"),
}
REFLYING: Spellings = {
    **_keywords("scene", "vehicle", "out", "origin", "heading", "heights_from"),
    "--span": "span_s=",
    "--fit": "fit=True",
    "--px4": "the vehicle's px4=",
    "--ardupilot": "the vehicle's ardupilot=",
}
SUITES: Spellings = {
    **_keywords("scene", "task", "policy", "vehicle", "target", "length", "out"),
    **_keywords("workers", "ray", "gpus", "batch", "px4", "ardupilot", "baseline"),
    "--gate": "gates=",
    "--latency": "latency_s=",
    "--vary": "vary",
}
COMMAND_LINE_ONLY = ("--from", "--step", "--limit", "--camera-pitch", "--force", "--junit")

_KNOWN = "|".join(
    [*SCORING, *FLYING, *SUITES, *PROBING, *SIMULATING, *REFLYING, *COMMAND_LINE_ONLY]
)
_VALUES = (
    r"demo|native|aerialdojo|huge-bench|semantic-goal|quadrotor|mavlink|site|virtual|udp:\S+|"
    "takeoff|sea"
)
_PLACEHOLDER = r"[A-Z]+(?:,[A-Z]+)+"
_FLAG = re.compile(
    rf"`skytwin [^`]*`|(?P<alternative>,? or )?(?<![^\s`(])(?P<flag>{_KNOWN})(?![\w/-]|\.\w)"
    rf"(?: (?:(?P<value>{_VALUES})|{_PLACEHOLDER})\b)?"
)
_SENTENCE_START = re.compile(r"(?<=[.!?]) (?=[A-Z-])")
_QUOTED_EXCEPTION = re.compile(r"( \w*(?:Error|Exception): )")

_P = ParamSpec("_P")
_R = TypeVar("_R")


def in_python_terms(spellings: Spellings) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """Return a decorator that rewords a function's errors, log messages and returned notes."""

    def decorate(function: Callable[_P, _R]) -> Callable[_P, _R]:
        @functools.wraps(function)
        def call(*args: _P.args, **kwargs: _P.kwargs) -> _R:
            log = logging.getLogger("skytwin")
            log_filter = functools.partial(_reword_record, spellings)
            log.addFilter(log_filter)
            try:
                returned: _R = with_reworded_notes(function(*args, **kwargs), spellings)
            except SkyTwinError as error:
                error.args = tuple(
                    reworded(part, spellings) if isinstance(part, str) else part
                    for part in error.args
                )
                raise
            finally:
                log.removeFilter(log_filter)
            return returned

        return call

    return decorate


def reworded(text: str, spellings: Spellings) -> str:
    """Return the text with each of SkyTwin's flags spelt as the function takes it.

    Advice to pass a flag that the function lacks is left out: an alternative (`or --scenes`), or
    else the whole sentence. The first sentence gives the cause, and always stays. So does a whole
    command in backticks, which is meant for the shell, and all that follows a quoted exception.
    """
    own, *quoted = _QUOTED_EXCEPTION.split(text, maxsplit=1)
    cause, *advice = (
        _FLAG.sub(functools.partial(_spelt, spellings), sentence)
        for sentence in _SENTENCE_START.split(own)
    )
    usable = [part for part in advice if not any(found["flag"] for found in _FLAG.finditer(part))]
    return " ".join([cause, *usable]) + "".join(quoted)


def _spelt(spellings: Spellings, found: re.Match[str]) -> str:
    if found["flag"] not in spellings:
        return "" if found["alternative"] else found[0]
    value = f'"{found["value"]}"' if found["value"] else ""
    return (found["alternative"] or "") + spellings[found["flag"]].format(value)


def _reword_record(spellings: Spellings, record: logging.LogRecord) -> bool:
    record.msg, record.args = reworded(record.getMessage(), spellings), None
    return True


def with_reworded_notes(value: Any, spellings: Spellings) -> Any:
    """Return a value with its notes reworded. The list of a run's results rewords its own."""
    if type(value) is list:
        value[:] = [with_reworded_notes(item, spellings) for item in value]
    if isinstance(value, Result) and value.why_unchecked:
        value = replace(value, why_unchecked=reworded(value.why_unchecked, spellings))
    if isinstance(value, Result | Episode | Probe):
        value = replace(value, notes=tuple(reworded(note, spellings) for note in value.notes))
    return value
