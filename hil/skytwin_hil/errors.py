"""The ways in which a policy or a link can end an episode."""

from skytwin_scene.errors import SkyTwinError


class PolicyError(SkyTwinError):
    """It raised, or its answer cannot be flown. `reply` is a model's raw text, if there was any."""

    def __init__(self, message: str, reply: str | None = None) -> None:
        super().__init__(message)
        self.reply = reply


class PolicyStallError(PolicyError):
    """It did not answer in time."""


class ServerError(PolicyError):
    """Its server died, or stayed unavailable, which says nothing of how the model flies."""


class UnreachableError(ServerError):
    """Its server cannot be reached, or will not let us in. No model has been asked anything."""


class LinkLostError(SkyTwinError):
    """An autopilot that was there has gone."""


class BusyError(SkyTwinError):
    """What it needs is in use by other flights, and will come free."""
