"""A margin: where along one setting's range the gates stop holding."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import dropwhile, takewhile
from typing import Any

from skytwin_core.utils.text import count
from skytwin_core.utils.validation import plain
from skytwin_replay.episode.faults import FaultNumber
from skytwin_replay.readers.index.trial import VariedRange
from skytwin_replay.runs.margins.outcomes import TriedValue

_UNFINISHED = "The search is not finished. The same command resumes it."


@dataclass(frozen=True)
class Margin:
    """How much of one setting a policy survives, with every value that was tried."""

    varied: VariedRange
    tried: tuple[TriedValue, ...]
    """From the mild end to the harsh one."""

    @staticmethod
    def of(varied: VariedRange, tried: Iterable[TriedValue]) -> "Margin":
        """Return the margin. If only the end taken for harsh holds, the two change places."""
        at = {each.value: each for each in tried if varied.covers(each.value)}
        mild, harsh = at.get(varied.mild), at.get(varied.harsh)
        if mild and harsh and mild.has_failed and harsh.outcome == "holds":
            varied = replace(varied, mild=varied.harsh, harsh=varied.mild)
        in_order = sorted(at, reverse=varied.mild > varied.harsh)
        return Margin(varied, tuple(at[value] for value in in_order))

    @property
    def name(self) -> str:
        return self.varied.name

    @property
    def holding(self) -> list[TriedValue]:
        """The first unbroken stretch of values that held."""
        rest = dropwhile(lambda each: each.outcome != "holds", self.tried)
        return list(takewhile(lambda each: each.outcome == "holds", rest))

    @property
    def beyond(self) -> TriedValue | None:
        """The next value after that stretch, or the mildest if none held."""
        at = self.tried.index(self.holding[-1]) + 1 if self.holding else 0
        return self.tried[at] if at < len(self.tried) else None

    @property
    def sides(self) -> list[TriedValue]:
        """The last value of that stretch and the next, where there are such."""
        return [*self.holding[-1:], *filter(None, [self.beyond])]

    @property
    def flights(self) -> int:
        return sum(each.flights for each in self.tried)

    @property
    def why_unknown(self) -> str | None:
        """Why there is no margin to give, or None if there is one."""
        deciding = [self.beyond] if self.holding else self.tried
        if gap := next((each for each in deciding if each and each.outcome == "unknown"), None):
            return f"At {self.varied.words.amount(gap.value)} it is not known. {gap.text}"
        ends = {self.varied.mild, self.varied.harsh} <= {each.value for each in self.tried}
        return None if ends or (self.holding and self.beyond) else _UNFINISHED

    @property
    def holds_at(self) -> float | None:
        """The last value at which the gates held. None if they never did, or if it is unknown."""
        return self.holding[-1].value if self.holding and not self.why_unknown else None

    @property
    def failure(self) -> TriedValue | None:
        """The value at which the gates stopped holding, with its cause and its episode."""
        return None if self.why_unknown else self.beyond

    @property
    def fails_at(self) -> float | None:
        """The next value that was tried. None if the gates held throughout, or if it is unknown."""
        return self.failure.value if self.failure else None

    @property
    def monotonic(self) -> bool:
        """False if the gates held at a harsher value than one at which they always failed."""
        rest = dropwhile(lambda each: each.outcome != "fails", self.tried)
        return all(each.outcome != "holds" for each in rest)

    @property
    def repeatable(self) -> bool | None:
        """Whether each value that was flown again came out the same. None if none was."""
        again = [each for each in self.tried if each.attempts > 1 and each.outcome != "unknown"]
        return all(each.outcome != "mixed" for each in again) if again else None

    @property
    def text(self) -> str:
        """The margin in a few sentences."""
        return " ".join([self.headline, *self.caveats])

    @property
    def headline(self) -> str:
        words, failure = self.varied.words, self.failure
        way = "up" if self.varied.harsh > self.varied.mild else "down"
        held = ""
        if stretch := self.holding:
            start = "" if stretch[0] is self.tried[0] else f" from {words.amount(stretch[0].value)}"
            held = f"Holds{start} {way} to {words.phrase(stretch[-1].value)}."
        if why := self.why_unknown:
            return f"{held} {why}" if held else f"No margin of {self.name} is known. {why}"
        if held and failure:
            return f"{held} {_failing(words, failure)}"
        span = (
            f"all {len(self.tried)} values that were tried, {way} from "
            f"{words.amount(self.varied.mild)} to {words.phrase(self.varied.harsh)}"
        )
        return f"Fails at {span}. {_failing(words, failure)}" if failure else f"Holds at {span}."

    @property
    def caveats(self) -> list[str]:
        """A sentence for each reason to trust the headline less."""
        amount, lines = self.varied.words.amount, []
        if not self.monotonic:
            fails = next(each for each in self.tried if each.outcome == "fails")
            later = self.tried[self.tried.index(fails) :]
            holds = next(each for each in later if each.outcome == "holds")
            lines.append(
                f"The outcome is not monotonic: it fails at {amount(fails.value)}, and holds at "
                f"{amount(holds.value)}."
            )
        for each in self.tried:
            at, attempts = amount(each.value), count(each.attempts, "attempt")
            if each.outcome == "mixed":
                lines.append(
                    f"The outcome is not repeatable: at {at} it held in {each.held} of {attempts}."
                )
            elif each.outcome == "unknown":
                if each.text not in self.headline:
                    lines.append(f"At {at} it is not known. {each.text}")
            elif not each.identical:
                lines.append(f"At {at}, {attempts} came out the same, but their flights differ.")
        return lines

    def as_json(self) -> dict[str, Any]:
        """Return its entry in `margins --json`."""
        failure = self.failure
        return {
            "name": self.name,
            "holds_at": self.holds_at,
            "fails_at": self.fails_at,
            "cause": failure and failure.cause,
            "episode": failure and failure.episode,
            "holding_episode": None if self.holds_at is None else self.holding[-1].episode,
            "monotonic": self.monotonic,
            "repeatable": self.repeatable,
            "why_unknown": self.why_unknown,
            "text": self.text,
            "mild": self.varied.mild,
            "harsh": self.varied.harsh,
            "gates": list(self.varied.gates),
            "flights": self.flights,
            "tried": [plain(each) for each in self.tried],
        }


def _failing(words: FaultNumber, failure: TriedValue) -> str:
    at = f"At {words.amount(failure.value)} it"
    if failure.text.startswith("Hit "):
        return f"{at} hits {failure.text.removeprefix('Hit ')}"
    return f"{at} fails: {failure.text}"
