"""A chat model's reply: its answer, apart from its reasoning and from a refusal."""

import json
import re
from dataclasses import dataclass
from typing import Any

_OPENING = re.compile(r"<(?:think|thinking|thought)>|\[THINK\]")
_CLOSING = re.compile(r"</(?:think|thinking|thought)>|\[/THINK\]")


@dataclass(frozen=True)
class Reply:
    content: str
    reasoning: str = ""
    """What the server gave apart from the content, which may also hold some between tags."""
    refusal: str = ""
    is_cut_off: bool = False
    """Whether it reached the limit on tokens."""

    @property
    def answer(self) -> str:
        """The content after the last thought. A chat template may supply the opening tag."""
        after = _CLOSING.split(self.content)[-1]
        return _OPENING.split(after)[0].strip()

    @property
    def text(self) -> str:
        """All that the model said, with reasoning between the tags that most models use."""
        thought = self.reasoning and f"<think>{self.reasoning}</think>"
        return "\n".join(filter(None, (thought, self.content, self.refusal)))


def reply_in(body: Any) -> Reply | None:
    """Return the model's reply in a response's JSON, or None if no model has said anything."""
    match body:
        case {"choices": [{"message": dict(message)} as choice, *_]}:
            content, thinking = _parts(message.get("content"))
            if not content.strip() and message.get("tool_calls"):
                content = json.dumps(message["tool_calls"], ensure_ascii=False)
            apart = message.get("reasoning_content") or message.get("reasoning")
            reasoning, refusal = _parts(apart)[0] or thinking, _parts(message.get("refusal"))[0]
            ended = choice.get("finish_reason")
            reply = Reply(content, reasoning, refusal, is_cut_off=ended == "length")
            if reply.refusal or (ended != "content_filter" and reply.text.strip()):
                return reply
            return reply if reply.is_cut_off else None
    return None


def error_in(body: Any) -> Any:
    """Return the error that a response's JSON reports, if any. Its status may still be 200."""
    match body:
        case [first, *_]:
            return error_in(first)
        case {"error": error} if error:
            return error
        case {"choices": [{"error": error}, *_]} if error:
            return error
        case {"choices": [{"finish_reason": "error"}, *_]}:
            return "the model's run ended in an error"
    return None


def _parts(content: Any) -> tuple[str, str]:
    """Return the text and the reasoning in a string, or in a list of typed parts."""
    if not isinstance(content, list):
        return content if isinstance(content, str) else "", ""
    parts = [part for part in content if isinstance(part, dict)]
    text = "".join(_parts(part.get("text"))[0] for part in parts)
    return text, "".join(_parts(part.get("thinking"))[0] for part in parts)
