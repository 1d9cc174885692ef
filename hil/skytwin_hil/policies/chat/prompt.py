"""What a multimodal model is told at each step of a search, and how its reply is read."""

import base64
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from skytwin_core.files.png import png_bytes
from skytwin_core.utils.arrays import Image
from skytwin_replay.episode.conventions.aerialdojo import ACTIONS, Action

SYSTEM_PROMPT = """\
You are flying a small drone to find something. Each turn brings the goal, the drone's recent \
moves and what its cameras see now, and you choose a single move.

moveforward, moveleft, moveright: 1 m, level, keeping the heading
moveup, movedown: 1 m
turnleft, turnright: 15 degrees on the spot
stop: the search ends here

You succeed by stopping no more than 3 m from the goal. Touching anything ends the flight in \
failure, and so does running out of moves. If the goal is not in view, turn or explore.

End your answer with the move as JSON, for example {"action": "turnleft"}."""

_DEPTH_CAPTION = "Its depth, from black at 0 m to white at 100 m; nothing reads beyond 65 m:"
_TASK_KEYS = ("goal_true_name", "category", "description", "Landmark", "Direction")
_WORDS: dict[str, Action] = {
    word: action for name, action in ACTIONS.items() for word in (name.lower(), action)
}
_MODELS_WORD = {action: name.lower() for name, action in ACTIONS.items()}
_FLAT_OBJECT = re.compile(r"\{[^{}]*\}")
_OPENING_OBJECT = re.compile(rf"(?:```\w*\s*)?({_FLAT_OBJECT.pattern})")

Content = list[dict[str, Any]]


def state_text(observation: Mapping[str, Any], history: int) -> Content:
    """Return the goal, the pose and the latest moves, as JSON text."""
    task, trajectory = observation["task"], observation["trajectory"]
    recent = [
        {
            "move": _MODELS_WORD.get(item["action"], "start"),
            "led_to": _rounded(item["sensors"]["state"]["position"]),
        }
        for item in trajectory[max(len(trajectory) - history, 0) :]
    ]
    facts = {
        "goal": {key.lower(): task[key] for key in _TASK_KEYS if task.get(key)},
        "moves_so_far": observation["step"],
        "position_north_east_down_m": _rounded(observation["pose"][:3]),
        "attitude_xyzw": _rounded(observation["pose"][3:]),
        "recent": recent,
    }
    return [text(json.dumps(facts, ensure_ascii=False))]


def views(observation: Mapping[str, Any], cameras: Sequence[str], with_depth: bool) -> Content:
    """Return each camera's picture, and perhaps its depth, with a caption."""
    content: Content = []
    for index, camera in enumerate(cameras):
        colour = observation["rgb"][index]
        # The interface's raw arrays are in blue, green, red order.
        png = colour if isinstance(colour, bytes) else png_bytes(colour[..., ::-1])
        content += picture(f"The {camera} camera:", png)
        if with_depth and observation["depth"][index] is not None:
            content += picture(_DEPTH_CAPTION, png_bytes(_grey(observation["depth"][index])))
    return content


def text(words: str) -> dict[str, Any]:
    return {"type": "text", "text": words}


def picture(caption: str, png: bytes) -> Content:
    url = f"data:image/png;base64,{base64.b64encode(png).decode()}"
    return [text(caption), {"type": "image_url", "image_url": {"url": url}}]


def parse_action(reply: str, strict: bool = False) -> Action | None:
    """Return the move in the reply's last `{"action": ...}`, or in a bare word.

    If `strict`, the whole reply must be JSON.
    """
    for candidate in [reply] if strict else [reply, *reversed(_FLAT_OBJECT.findall(reply))]:
        with suppress(ValueError, KeyError, TypeError, RecursionError):
            return _WORDS.get(str(json.loads(candidate)["action"]).strip().lower())
    return None if strict else _WORDS.get(reply.strip(" \t\r\n.`'\"").lower())


def opening_of(answer: str) -> str:
    """Return the JSON object that an answer begins with, or else nothing.

    In an answer that was cut off, a later one may be a move that the model was only weighing.
    """
    opening = _OPENING_OBJECT.match(answer)
    return opening[1] if opening else ""


def _grey(depth: Any) -> Image:
    levels = depth if depth.dtype == np.uint8 else np.clip(depth, 0, 100) / 100 * 255
    return np.repeat(levels.astype(np.uint8)[..., None], 3, axis=2)


def _rounded(values: Sequence[float]) -> list[float]:
    return [round(float(value), 2) for value in values]
