"""The ways in which a policy or a link can end an episode."""

from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.episode.episode import Ending, Layer

LAYERS: dict[Ending, Layer] = {
    "policy_error": "policy",
    "policy_stall": "policy",
    "server_error": "server",
}
"""Who is at fault for the endings of these errors."""


class PolicyError(SkyTwinError):
    """It raised, or its answer cannot be flown. `reply` is a model's raw text, if there was any."""

    ending: Ending = "policy_error"

    def __init__(self, message: str, reply: str | None = None) -> None:
        super().__init__(message)
        self.reply = reply


class PolicyStallError(PolicyError):
    """It did not answer in time."""

    ending = "policy_stall"


class ServerError(PolicyError):
    """Its server died, froze or refused, which says nothing of how the model flies."""

    ending = "server_error"


class SilentServerError(ServerError):
    """Its server did not answer in time."""

    def __init__(self, host: str, limit_s: float) -> None:
        super().__init__(
            f"No answer came from {host} within {limit_s:g} s. If the model is only slow, allow "
            "it more time."
        )


class UnreachableError(ServerError):
    """Its server cannot be reached, or refuses the request. No model has been asked anything."""


class RenderError(SkyTwinError):
    """The twin's cameras failed. That is no fault of a policy that was reading them."""


class LinkLostError(SkyTwinError):
    """An autopilot that was there has gone."""


class BusyError(SkyTwinError):
    """What it needs is in use by other flights, and will come free."""
