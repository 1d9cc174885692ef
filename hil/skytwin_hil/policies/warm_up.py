"""Warming a policy up without asking it anything extra."""

from typing import Any

from skytwin_hil.policies.base import Answer


class EarlyAnswer:
    """The first answer, worked out while warming up, and kept until it is asked for.

    A throwaway call would shift the history of a policy that keeps one, or its random numbers.
    """

    def __init__(self) -> None:
        self._kept: tuple[Any, Answer] | None = None

    def keep(self, observation: Any, answer: Answer) -> None:
        self._kept = observation, answer

    def take(self, observation: Any) -> Answer | None:
        kept, self._kept = self._kept, None
        return kept[1] if kept and kept[0] is observation else None
