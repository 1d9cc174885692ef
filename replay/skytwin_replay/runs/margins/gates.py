"""Gates that ask for a margin, such as `margin:wind.speed_m_s>=8`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.runs.gates.check import GateEntry, GateReport, GateResult
from skytwin_replay.runs.gates.definition import MARGIN, NUMBER
from skytwin_replay.runs.margins.margin import Margin

_GATE = re.compile(rf"{MARGIN.pattern}\s*(?P<name>[\w.]+)\s*(?P<sign>[<>]=){NUMBER}\s*")


@dataclass(frozen=True)
class MarginGate:
    """Asks that the other gates hold from one end of a range as far as a limit."""

    name: str
    sign: str
    """`>=` to hold from the low end up to the limit, or `<=` from the high end down to it."""
    limit: float

    @staticmethod
    def parse(text: str) -> "MarginGate":
        if not (found := _GATE.fullmatch(text)):
            raise SkyTwinError(
                f"The gate '{text}' is not complete. Write it like 'margin:wind.speed_m_s>=8', or "
                "with <= where less is harsher. In a shell, keep the quotes."
            )
        return MarginGate(found["name"], found["sign"], float(found["limit"]))

    def __str__(self) -> str:
        return f"margin:{self.name}{self.sign}{self.limit:.12g}"

    def check(self, margin: Margin) -> GateResult:
        """Check that every value held, as far as the first that reaches the limit."""
        words, is_up = margin.varied.words, self.sign == ">="
        ends = sorted((margin.varied.mild, margin.varied.harsh), reverse=not is_up)
        tried = sorted(margin.tried, key=lambda each: each.value, reverse=not is_up)
        held = list(takewhile(lambda each: each.outcome == "holds", tried))
        reach = held[-1].value if held and held[0].value == ends[0] else None
        if reach is not None and (reach >= self.limit if is_up else reach <= self.limit):
            text = f"It holds {'up' if is_up else 'down'} to {words.phrase(reach)}."
            return GateResult(str(self), True, text, reach)
        stop = tried[len(held)] if len(held) < len(tried) else None
        if stop is None or not stop.has_failed:
            return GateResult(str(self), False, f"Not known. {margin.text}")
        shown = [GateEntry(Path(at).stem, at, stop.text) for at in filter(None, [stop.episode])]
        text = f"It fails at {words.phrase(stop.value)}."
        return GateResult(str(self), False, text, reach, episodes=tuple(shown))


def check_margins(gates: Sequence[MarginGate], margins: Sequence[Margin]) -> GateReport:
    """Check margins against their gates. A value whose outcome is not known counts as broken."""
    by_name = {margin.name: margin for margin in margins}
    checks = tuple(gate.check(by_name[gate.name]) for gate in gates)
    broken = tuple(entry for margin in margins for entry in _unknowns(margin))
    return GateReport(not broken and all(check.passed for check in checks), checks, broken)


def _unknowns(margin: Margin) -> list[GateEntry]:
    entries = [
        GateEntry(f"{margin.name}={each.value:.12g}", each.episode or "", each.text)
        for each in margin.tried
        if each.outcome == "unknown"
    ]
    why = margin.why_unknown
    return entries or ([GateEntry(margin.name, "", why)] if why else [])
