"""What a rule concludes, and the words that rules share."""

from dataclasses import dataclass, replace

from skytwin_replay.analysis.verdict import Finding
from skytwin_replay.episode.episode import Episode, Event, Layer

ENDED_SHORT = ("never_moved", "budget_exhausted", "early_stop", "skipped_return", "oscillation")
"""What any flight looks like when something holds it back or cuts it short."""


@dataclass(frozen=True)
class Fault:
    """One thing that went wrong: its cause, a sentence about it, its time and its layer."""

    cause: str
    text: str
    t_s: float | None = None
    """When it began."""
    layer: Layer | None = "policy"
    also: tuple["Fault", ...] = ()
    """Lesser faults that the same flight shows."""

    def beside(self, *others: "Fault | None") -> "Fault":
        """Return this fault, with others as its lesser ones."""
        return replace(self, also=(*self.also, *filter(None, others)))

    def as_findings(self, episode: Episode) -> tuple[Finding, ...]:
        """Return this fault and its lesser ones as findings."""
        return tuple(
            Finding(fault.cause, fault.text, step_at(episode, fault.t_s), fault.t_s)
            for fault in (self, *self.also)
        )


def step_at(episode: Episode, t_s: float | None) -> int | None:
    return None if t_s is None else episode.step_at(t_s)


def when(episode: Episode, t_s: float) -> str:
    """Return a time as a sentence says it: "step 49", or "9.8 s" for a flight with no steps."""
    step = episode.step_at(t_s)
    return f"{t_s:.1f} s" if step is None else f"step {step}"


def with_words(text: str, event: Event | None) -> str:
    """Return a sentence that ends in an event's own words, if it has any."""
    words = " ".join(event.text.split()).rstrip(".") if event else ""
    return f"{text}: {words}." if words else f"{text}."
