"""The ways in which a policy or a link can end an episode."""

from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.episode.episode import Ending, Layer

LAYERS: dict[Ending, Layer] = {
    "policy_error": "policy",
    "policy_stall": "policy",
    "server_error": "server",
}
"""The layer that is at fault for each ending that these errors cause."""


class PolicyError(SkyTwinError):
    """The policy raised, or its answer cannot be flown. `reply` is a model's raw text."""

    ending: Ending = "policy_error"

    def __init__(self, message: str, reply: str | None = None) -> None:
        super().__init__(message)
        self.reply = reply


class PolicyStallError(PolicyError):
    """The policy did not answer in time."""

    ending = "policy_stall"


class ServerError(PolicyError):
    """The policy's server died, froze or refused. That says nothing of how the model flies."""

    ending = "server_error"


class SilentServerError(ServerError):
    """The policy's server did not answer in time."""

    def __init__(self, host: str, limit_s: float) -> None:
        super().__init__(
            f"No answer came from {host} within {limit_s:g} s. If the model is only slow, allow "
            "it more time."
        )


class UnreachableError(ServerError):
    """The policy's server cannot be reached, or refuses. No model has been asked anything."""


class RenderError(SkyTwinError):
    """The twin's cameras failed. That is no fault of a policy that was reading them."""


class LinkLostError(SkyTwinError):
    """The link to an autopilot was lost."""


class BusyError(SkyTwinError):
    """Other flights are using something that this one needs. It will become free."""
