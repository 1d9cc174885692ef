"""What a policy said beside its action, as text short enough to show and as traces."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from skytwin_replay.analysis.time_series import Trace
from skytwin_replay.episode.episode import Decision, Episode

POLICY_TRACE = "policy."
"""The start of such a trace's name, which keeps it apart from SkyTwin's own."""
_MOST_TRACES, _LONGEST_LIST, _LARGEST = 16, 8, 1e30
_MOST_CHARACTERS = 4000


def reply_text(decision: Decision) -> str:
    """Return the model's raw reply, and then a line for each key beside the actions."""
    lines = [decision.reply] if decision.reply else []
    for key, value in decision.extras.items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        lines.append(f"{key}: {text}")
    return shortened("\n".join(shortened(line, _MOST_CHARACTERS // len(lines)) for line in lines))


def shortened(text: str, most: int = _MOST_CHARACTERS) -> str:
    """Return the text, or else its two ends: a model's answer comes after its reasoning."""
    half = max(most // 2 - 2, 20)
    return text if len(text) <= max(most, 2 * half + 3) else f"{text[:half]} … {text[-half:]}"


def policy_traces(episode: Episode) -> dict[str, Trace]:
    """Return a trace for each number that the policy returned beside its actions.

    A line breaks where an answer has no such number, or one that is not finite. Where there are
    too many, single numbers come before the items of lists.
    """
    step_t_s = np.empty(0) if episode.step_t_s is None else episode.step_t_s
    decisions = [each for each in episode.decisions if 0 <= each.step < len(step_t_s)]
    found: dict[str, list[tuple[int, float, float]]] = defaultdict(list)
    for row, decision in enumerate(decisions):
        for name, value in dict(_numbers("", decision.extras)).items():
            found[name].append((row, step_t_s[decision.step], value))
    traces = {}
    for name in sorted(found, key=lambda name: name.endswith("]"))[:_MOST_TRACES]:
        rows, t_s, values = np.transpose(found[name])
        breaks = np.diff(rows, prepend=rows[0]) > 1
        traces[POLICY_TRACE + name] = Trace(shortened(name, 60), "", t_s, values, breaks=breaks)
    return traces


def _numbers(name: str, value: Any) -> Iterator[tuple[str, float]]:
    """Yield the numbers in JSON data, under names such as `timing.infer_ms` and `scores[2]`."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _numbers(f"{name}.{key}" if name else key, item)
    elif isinstance(value, list) and len(value) <= _LONGEST_LIST:
        for place, item in enumerate(value):
            yield from _numbers(f"{name}[{place}]" if len(value) > 1 else name, item)
    elif isinstance(value, int | float) and abs(value) < _LARGEST:
        yield name, float(value)
