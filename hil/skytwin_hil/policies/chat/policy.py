"""A multimodal model behind an OpenAI-compatible endpoint. It is never warmed up: calls cost."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from skytwin_core.files.access import read_text
from skytwin_core.files.images import decode_image
from skytwin_core.files.png import png_bytes
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.policies.base import Answer, FlightAccess, PolicyKind
from skytwin_hil.policies.chat import prompt as chat_prompt
from skytwin_hil.policies.chat.client import ChatClient
from skytwin_hil.policies.chat.reply import Reply
from skytwin_hil.policies.secrets import server_key
from skytwin_hil.vehicles.errors import PolicyError


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    base_url: str
    model: str
    api_key: str | None = Field(None, repr=False)
    prompt: str = chat_prompt.SYSTEM_PROMPT
    prompt_file: Path | None = None
    history: Annotated[int, Field(ge=0)] = 10
    depth: bool = True
    strict: bool = False
    retries: Annotated[int, Field(ge=0, le=10)] = 3
    request: dict[str, Any] = {}
    """More fields for every request, such as `temperature`."""


def make(settings: Settings, interface_kind: str) -> "ChatModel":
    if interface_kind != "aerialdojo":
        raise SkyTwinError(
            f"A chat model chooses among AerialDojo's eight moves, which the {interface_kind} "
            "interface does not fly. It needs --interface aerialdojo, and --task semantic-goal "
            "or image-goal."
        )
    if ours := next((key for key in ("model", "messages") if key in settings.request), None):
        raise SkyTwinError(
            f"`{ours}` cannot be set under [request]. Set `model`, or `prompt`, above that table."
        )
    return ChatModel(settings)


class ChatModel:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        file = settings.prompt_file
        self._prompt = read_text(file, "prompt") if file else settings.prompt
        self._client = ChatClient(settings.base_url, server_key(settings.api_key), settings.retries)
        self.host = self._client.host

    def start(self, observation: Any, flight: FlightAccess) -> None:
        self._timeout_s = flight.spec.policy_timeout_s
        self._cameras = [mount.name for mount in flight.interface.mounts]
        self._goal: chat_prompt.Content = []
        if flight.task.goal and flight.task.goal.picture:
            png = png_bytes(decode_image(flight.task.goal.picture, "The goal's picture"))
            self._goal = chat_prompt.picture("The goal, photographed from nearby:", png)

    def act(self, observation: Any) -> Answer:
        settings = self._settings
        content = [
            *chat_prompt.state_text(observation, settings.history),
            *self._goal,
            *chat_prompt.views(observation, self._cameras, settings.depth),
            chat_prompt.text("Which move?"),
        ]
        messages = [
            {"role": "system", "content": self._prompt},
            {"role": "user", "content": content},
        ]
        request = {**settings.request, "model": settings.model, "messages": messages}
        reply = self._client.complete(request, self._timeout_s)
        answer = chat_prompt.opening_of(reply.answer) if reply.is_cut_off else reply.answer
        action = None if reply.refusal else chat_prompt.parse_action(answer, settings.strict)
        if action is None:
            raise PolicyError(_why_no_move(reply), reply.text or None)
        return Answer(action, reply.text)

    def close(self) -> None:
        self._client.close()


def _why_no_move(reply: Reply) -> str:
    if reply.refusal:
        return f"The model refused: {reply.refusal[:200]!r}"
    if reply.is_cut_off:
        return (
            "The model reached its limit on tokens before it gave a move. Raise `max_tokens` or "
            "`max_completion_tokens` under [request]."
        )
    if not reply.answer:
        return "The model reasoned, and gave no answer."
    return f"The model's reply names no known move: {reply.answer[:80]!r}"


KIND = PolicyKind(make=make, settings=Settings, interface="aerialdojo")
