"""The words for injected faults: their numbers, and those that a flight never met."""

from dataclasses import dataclass

from skytwin_replay.episode.episode import Episode, Event

_NOT_MET = "fault_not_met"


@dataclass(frozen=True)
class FaultNumber:
    """The words for one number of a fault."""

    label: str
    unit: str
    """With `%`, the number is a share from 0 to 1, and is shown as a percentage."""
    wording: str = "{amount} of {label}"

    def amount(self, value: float) -> str:
        """Return a value with its unit, as in "0.4 s"."""
        shown = 100 * value if self.unit.startswith("%") else value
        return f"{shown:.6g}{'' if self.unit.startswith('°') else ' '}{self.unit}"

    def phrase(self, value: float) -> str:
        """Return a value with its unit and its meaning, as in "0.4 s of link delay"."""
        return self.wording.format(amount=self.amount(value), label=self.label)


def unmet_note(fault: str) -> str:
    """Return the note for a table or an outage, such as `motor` or `link.cut`."""
    return f"The flight ended before `{fault}.from_s`, so it was flown without that fault."


def unmet_event(t_s: float, fault: str) -> Event:
    return Event(t_s, _NOT_MET, unmet_note(fault))


def unmet_notes(episode: Episode) -> tuple[str, ...]:
    return tuple(event.text for event in episode.events if event.kind == _NOT_MET)
