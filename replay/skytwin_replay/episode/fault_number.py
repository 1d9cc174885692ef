"""How a number of a fault is put into words."""

from dataclasses import dataclass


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
