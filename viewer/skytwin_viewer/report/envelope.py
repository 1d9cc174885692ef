"""The envelope of a search for margins: each varied range, with where the gates held along it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from skytwin_replay.runs.margins.margin import Margin
from skytwin_replay.runs.margins.outcomes import TriedValue
from skytwin_replay.runs.margins.reading import margins_of
from skytwin_viewer.model.entries import Entry
from skytwin_viewer.report.contents import Group

_PASSED = {"holds": True, "fails": False, "mixed": False, "unknown": None}


@dataclass(frozen=True)
class EnvelopePoint:
    """A value that was flown."""

    tried: TriedValue
    percent: float
    """Its place along the range, from the lower end."""
    passed: bool | None
    entry: Entry | None


@dataclass(frozen=True)
class EnvelopeBand:
    """The stretch between two neighbouring values that came out alike."""

    passed: bool
    from_percent: float
    to_percent: float


@dataclass(frozen=True)
class Envelope:
    """One margin, ready to draw."""

    margin: Margin
    run_name: str
    ends: list[float]
    points: list[EnvelopePoint]
    """From the lower end to the higher."""

    @property
    def sides(self) -> list[EnvelopePoint]:
        """The last value that held, and the next."""
        return [point for point in self.points if point.tried in self.margin.sides]

    @property
    def bands(self) -> list[EnvelopeBand]:
        return [
            EnvelopeBand(one.passed, one.percent, other.percent)
            for one, other in pairwise(self.points)
            if one.passed is not None and one.passed == other.passed
        ]


def envelopes_of(groups: Sequence[Group]) -> list[Envelope]:
    return [envelope for group in groups for envelope in _envelopes(group)]


def _envelopes(group: Group) -> Iterator[Envelope]:
    for margin in margins_of(group.run):
        entries: dict[str | None, Entry] = {entry.result.path: entry for entry in group.entries}
        low, high = ends = sorted((margin.varied.mild, margin.varied.harsh))
        points = [
            EnvelopePoint(
                tried,
                100 * (tried.value - low) / (high - low),
                _PASSED[tried.outcome],
                entries.get(tried.episode),
            )
            for tried in sorted(margin.tried, key=lambda each: each.value)
        ]
        yield Envelope(margin, group.name, ends, points)
