"""What a policy returns beside its actions, as JSON data for the episode. It may be anything."""

import json
import math
from collections.abc import Mapping
from typing import Any

_MOST_NUMBERS = 4096
_MOST_CHARACTERS = 100_000
_DEEPEST = 8


def without_extras(answer: Any) -> tuple[Any, dict[str, Any]]:
    """Return the action and the extras of a pair `(action, {name: value})`, or of a bare action."""
    if isinstance(answer, tuple) and len(answer) == 2 and isinstance(answer[1], Mapping):
        return answer[0], {_text(key): _bounded(value) for key, value in answer[1].items()}
    return answer, {}


def extras_of(reply: Any) -> dict[str, Any]:
    """Return each key of a reply but `actions`. A value that is too large to keep is described."""
    if not isinstance(reply, Mapping):
        return {}
    return {_text(key): _bounded(value) for key, value in reply.items() if key != "actions"}


def _bounded(value: Any) -> Any:
    try:
        data = _plain(value, _DEEPEST)
        size = len(json.dumps(data, ensure_ascii=False))
    except Exception:  # Its own methods may raise anything, and the actions can still be flown.
        return f"<{type(value).__name__} that cannot be read>"
    if size <= _MOST_CHARACTERS:
        return data
    start = data[:_MOST_CHARACTERS] if isinstance(data, str) else ""
    return f"{start}<{type(value).__name__} of {size:,} characters, too large to keep>"


def _plain(value: Any, depth: int) -> Any:
    if hasattr(value, "shape") and hasattr(value, "tolist"):  # NumPy's, torch's or JAX's.
        if math.prod(value.shape) > _MOST_NUMBERS:
            return f"<{value.dtype} array of the shape {tuple(value.shape)}, too large to keep>"
        value = value.tolist()
    if isinstance(value, Mapping) and depth:
        return {_text(key): _plain(item, depth - 1) for key, item in value.items()}
    if isinstance(value, list | tuple) and depth:
        return [_plain(item, depth - 1) for item in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else json.dumps(value)
    return value if value is None or type(value) in (bool, int) else _text(value)


def _text(value: Any) -> str:
    """Return the value as text. Half of a surrogate pair cannot be stored, so it is escaped."""
    return str(value).encode(errors="backslashreplace").decode()
