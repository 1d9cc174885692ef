"""What an index records about a policy that is one of a series of checkpoints."""

import re
from dataclasses import dataclass

_COUNTERS = ("step", "iter", "epoch")


@dataclass(frozen=True)
class Checkpoint:
    """One match of a policy's wildcard."""

    series: str
    """The suite's name for the policy."""
    label: str
    """The parts of its path that have a wildcard, such as `step_2000`."""

    @property
    def step(self) -> int | None:
        """The number after a word such as `step`, or else its only number. None if in doubt."""
        for word in _COUNTERS:
            if found := re.search(rf"{word}[a-z]*[\W_]?(\d+k?)", self.label, re.IGNORECASE):
                return _whole(found[1])
        numbers = re.findall(r"\d+k?", self.label)
        return _whole(numbers[0]) if len(numbers) == 1 else None

    @property
    def order(self) -> tuple[bool, int, list[str]]:
        """A sort key: by step, and then by label, with its numbers read as numbers."""
        parts = [part.zfill(20) for part in re.split(r"(\d+)", self.label)]
        return self.step is None, self.step or 0, parts


def _whole(text: str) -> int:
    return int(text.lower().replace("k", "000"))
