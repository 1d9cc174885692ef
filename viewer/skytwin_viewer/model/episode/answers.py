"""What a policy said beside its action, as text short enough to show."""

import json

from skytwin_replay.episode.episode import Decision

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
