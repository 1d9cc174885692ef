"""What an index records about a variant that `margins` added to its suite."""

from dataclasses import dataclass

from skytwin_replay.episode.faults import FaultNumber


@dataclass(frozen=True)
class VariedRange:
    """A setting that is varied, with the gates that decide whether a value holds."""

    name: str
    """`latency_s`, or a key of the vehicle's file, such as `wind.speed_m_s`."""
    mild: float
    harsh: float
    """The ends of the range, as they were judged before any flight. Either may be the lower."""
    gates: tuple[str, ...]
    words: FaultNumber

    def covers(self, value: float) -> bool:
        return min(self.mild, self.harsh) <= value <= max(self.mild, self.harsh)


@dataclass(frozen=True)
class MarginTrial:
    """One value of a varied setting, at which every task of the suite is flown."""

    varied: VariedRange
    value: float
    attempt: int = 1
    """It counts up when the same value is flown again."""

    @property
    def name(self) -> str:
        """The name of its variant, such as `wind.speed_m_s_12.5`."""
        again = f"_try{self.attempt}" if self.attempt > 1 else ""
        return f"{self.varied.name}_{self.value:.12g}{again}"
