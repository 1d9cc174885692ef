"""A policy behind openpi's websocket server."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.policies.base import Answer, FlightAccess, PolicyKind
from skytwin_hil.policies.openpi.client import OpenPiClient
from skytwin_hil.policies.secrets import server_key
from skytwin_hil.policies.warm_up import EarlyAnswer
from skytwin_hil.vehicles.errors import PolicyError


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    url: str
    api_key: str | None = Field(None, repr=False)
    rename: dict[str, str] = {}
    """The model's name for each of the interface's observation keys."""


def make(settings: Settings, interface_kind: str) -> "OpenPi":
    if interface_kind != "huge-bench":
        raise SkyTwinError(
            f"An openpi server answers with action chunks, which the {interface_kind} interface "
            "does not fly. It needs --interface huge-bench, and any task but a search."
        )
    return OpenPi(settings)


class OpenPi:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._client = OpenPiClient(settings.url, server_key(settings.api_key))
        self._early = EarlyAnswer()
        self.host = self._client.host

    def start(self, observation: Any, flight: FlightAccess) -> None:
        # The protocol has no reset. A new connection is the only sign of a new episode.
        self._client.close()
        self._timeout_s = flight.spec.policy_timeout_s
        self._early.keep(observation, self._ask(observation, flight.spec.warm_up_timeout_s))

    def act(self, observation: Any) -> Answer:
        return self._early.take(observation) or self._ask(observation, self._timeout_s)

    def close(self) -> None:
        self._client.close()

    def _ask(self, observation: dict[str, Any], timeout_s: float) -> Answer:
        rename = self._settings.rename
        request = {rename.get(key, key): value for key, value in observation.items()}
        reply = self._client.infer(request, timeout_s)
        if "actions" not in reply:
            keys = ", ".join(map(str, reply)) or "nothing"
            raise PolicyError(f"The reply from {self._client.host} has no `actions`, only {keys}.")
        return Answer(reply)


KIND = PolicyKind(make=make, settings=Settings, interface="huge-bench")
