"""Warming a policy up without asking it anything extra."""

from typing import Any

from skytwin_hil.policies.base import Answer


class EarlyAnswer:
    """Keeps the first answer, worked out during the warm-up, until the flight asks for it.

    A throwaway call would shift the history of a policy that keeps one, or its random numbers.
    """

    def __init__(self) -> None:
        self._kept: tuple[Any, Answer] | None = None

    def keep(self, observation: Any, answer: Answer) -> None:
        self._kept = observation, answer

    def take(self, observation: Any) -> Answer | None:
        """Return the kept answer, once, if it is for this very observation."""
        kept, self._kept = self._kept, None
        return kept[1] if kept and kept[0] is observation else None
