"""What a search for margins will do. Every mistake that shows before a flight is found here."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.validation import validated
from skytwin_eval.margins.settings import varied_range
from skytwin_eval.suites.suite import Suite, check_flights, suite_of
from skytwin_eval.suites.suite_file import SuiteFile
from skytwin_eval.suites.variants import Programs
from skytwin_replay.episode.task_kinds import TASKS
from skytwin_replay.readers.index.trial import VariedRange
from skytwin_replay.runs.gates.definition import MARGIN, parse_gate
from skytwin_replay.runs.margins.gates import MarginGate

USUAL_GATE = "every:success>=1"

_NO_FILE = Path("margins")
"""Stands for the file of a suite that flags describe. Its paths start at the working folder."""
_PLACE = re.compile(rf"^{_NO_FILE}(, `[^`]*`)?: ")


@dataclass(frozen=True)
class MarginPlan:
    """A suite of one variant, the ranges to vary in it, and the margins that are asked for."""

    suite: Suite
    ranges: tuple[VariedRange, ...]
    gates: tuple[MarginGate, ...]

    @staticmethod
    def of(
        suite: Suite, ranges: Iterable[tuple[str, float, float]], gates: Sequence[str]
    ) -> "MarginPlan":
        """Return the plan, with `gates` added to the suite's own."""
        if len(suite.variants) > 1:
            raise SkyTwinError(
                f"{suite.path}: it has {len(suite.variants)} variants, and a margin is that of "
                "one. Keep one policy, one vehicle and at most one set of faults."
            )
        texts = [*suite.file.gates, *gates]
        holding = _holding_gates([text for text in texts if not MARGIN.match(text)], suite)
        varied = tuple(varied_range(suite.variants[0], *each, holding) for each in ranges)
        names = [each.name for each in varied]
        if not names:
            raise SkyTwinError("Say what to vary, as in --vary wind.speed_m_s=0:20.")
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise SkyTwinError(f"--vary {twice} is given twice. Give one range for it.")
        asked = tuple(MarginGate.parse(text) for text in texts if MARGIN.match(text))
        for gate in asked:
            _check_in_range(gate, varied)
        try:
            check_flights(suite)
        except SkyTwinError as error:
            raise SkyTwinError(_PLACE.sub("", str(error))) from None
        return MarginPlan(suite, varied, asked)


def suite_of_one_task(
    scene: str | None,
    task: str,
    policy: dict[str, Any],
    vehicle: Any,
    *,
    programs: Programs | None = None,
    target: str | None = None,
    length: str | None = None,
    **keys: Any,
) -> Suite:
    """Return the suite that flies one policy on one vehicle. `keys` are more of a suite's keys."""
    is_kind = task in TASKS or not (re.search(r"[/.#*]", task) or Path(task).exists())
    entry = {"kind" if is_kind else "path": task, "target": target, "length": length}
    if scene is None and task in TASKS:
        raise SkyTwinError(f"Say where to fly {task}, as in --scene demo.")
    parts = {"policies": {"policy": policy}, "vehicles": {"vehicle": vehicle}}
    try:
        table = {"scene": scene, "tasks": [entry] if task else [], **parts, **keys}
        return suite_of(validated(SuiteFile, table, _NO_FILE), _NO_FILE, programs)
    except SkyTwinError as error:
        raise SkyTwinError(_PLACE.sub("", str(error))) from None


def _holding_gates(texts: Sequence[str], suite: Suite) -> tuple[str, ...]:
    """Return the gates that decide whether a value holds."""
    gates = [parse_gate(text, suite.file.rules, "The gate") for text in texts or [USUAL_GATE]]
    if relative := next((gate for gate in gates if gate.kind == "no-worse"), None):
        raise SkyTwinError(
            f"The gate '{relative}' needs a baseline, and a margin has none. Give a limit, as in "
            "'avg_tcr>=0.9'."
        )
    return tuple(map(str, gates))


def _check_in_range(gate: MarginGate, ranges: Sequence[VariedRange]) -> None:
    varied = next((each for each in ranges if each.name == gate.name), None)
    if varied is None:
        names = ", ".join(each.name for each in ranges)
        raise SkyTwinError(f"The gate '{gate}' names nothing that is varied. Choose from: {names}.")
    if not varied.covers(gate.limit):
        raise SkyTwinError(f"The gate '{gate}' asks for a value outside the range. Widen that.")
