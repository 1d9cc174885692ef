"""Gates: what a run must achieve, as one line of text each. See docs/reference/gates.md."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.analysis.metrics.definition import Metric
from skytwin_replay.analysis.metrics.registry import ANY_TCR, all_scores, metric_named
from skytwin_replay.analysis.result import Result
from skytwin_replay.episode.scoring_config import USUAL, RuleChoice, ScoringConfig

_SCORE = r"\s*(?P<score>[\w.@]+)\s*"
NUMBER = r"\s*(?P<limit>-?(\d+\.?\d*|\.\d+)(e-\d+)?)"
_THRESHOLD = re.compile(rf"(?P<every>every\s*:)?{_SCORE}(?P<sign>[<>]=?|==){NUMBER}")
_NO_WORSE = re.compile(rf"no-worse\s*:{_SCORE}(:(?!\s*-){NUMBER})?")
MARGIN = re.compile(r"\s*margin\s*:")
"""How a gate on a margin begins. Only `margins` checks those."""
_FORMS = (
    "Write it like 'avg_tcr>=0.9', 'every:collision<=0' or 'no-worse:avg_tcr:0.02'. "
    "In a shell, keep the quotes."
)


@dataclass(frozen=True)
class Gate:
    """A condition on one score: on its mean, on every episode, or on its change from a baseline."""

    kind: Literal["mean", "every", "no-worse"]
    score: str
    """`success`, a name in `metrics`, or `official.NAME`."""
    limit: float
    """For `no-worse`, the margin."""
    sign: str = ""
    """Such as `>=`. `no-worse` has none, since each score has a good direction."""

    def __str__(self) -> str:
        if self.kind == "no-worse":
            return f"no-worse:{self.score}:{self.limit:.12g}"
        prefix = "every:" if self.kind == "every" else ""
        return f"{prefix}{self.score}{self.sign}{self.limit:.12g}"

    @property
    def metric(self) -> Metric:
        """The declaration of its score."""
        return metric_named(self.score)

    def applies_to(self, result: Result) -> bool:
        """Return whether a result should have this score. A search has none of a route's."""
        return self.metric.applies_to in ("flights", "searches" if result.is_search else "routes")

    def value_of(self, result: Result) -> float | None:
        """Return a result's value of this score, or None if it is not known."""
        # A mesh gives an official score a value even where it is too far off to check the flight.
        if self.metric.needs_mesh and result.why_unchecked:
            return None
        scores = result.official or {} if self.score.startswith("official.") else result.scores
        return scores.get(self.metric.name)


def parse_gate(text: str, rules: RuleChoice, where: object) -> Gate:
    """Return the gate that a line of text describes.

    `where` names the flag or key that held the text. The rules say which TCRs there are; while they
    are a run's own and not yet known, any TCR is accepted.
    """
    where = f"{where} '{text}'"
    if found := _THRESHOLD.fullmatch(text.strip()):
        score, limit = _known(found["score"], rules, where), float(found["limit"])
        gate = Gate("every" if found["every"] else "mean", score, limit, found["sign"])
    elif found := _NO_WORSE.fullmatch(text.strip()):
        gate = Gate("no-worse", _known(found["score"], rules, where), float(found["limit"] or 0))
    elif MARGIN.match(text):
        raise SkyTwinError(f"{where}: only a search finds a margin. Give it to `skytwin margins`.")
    else:
        raise SkyTwinError(f"{where}: this is not a gate. {_FORMS}")
    _check_limit(gate, where)
    return gate


def check_baseline(gates: Sequence[Gate], baseline: Path | None) -> None:
    """Refuse a `no-worse` gate that has no baseline, and a baseline that no gate needs."""
    no_worse = next((gate for gate in gates if gate.kind == "no-worse"), None)
    if no_worse and baseline is None:
        raise SkyTwinError(f"--gate '{no_worse}' needs the earlier run. Give --baseline RUN.")
    if baseline and not no_worse:
        raise SkyTwinError("--baseline needs a gate, such as --gate no-worse:avg_tcr:0.02.")


def _check_limit(gate: Gate, where: object) -> None:
    """Refuse a gate that asks for what its score cannot be."""
    metric, (least, most) = gate.metric, gate.metric.limits
    if gate.kind == "no-worse" and metric.better is None:
        raise SkyTwinError(f"{where}: neither more nor less {gate.score} is worse.")
    if gate.limit > 1 and metric.is_share:
        raise SkyTwinError(f"{where}: {gate.score} runs from 0 to 1. Write 90 % as 0.9.")
    if gate.kind != "no-worse" and not least <= gate.limit <= most:
        raise SkyTwinError(f"{where}: {gate.score} runs from {least:g} to {most:g}.")


def _known(typed: str, rules: RuleChoice, where: object) -> str:
    """Return the name of the score that was typed, or raise an error that suggests one."""
    score, is_known = typed.lower().removeprefix("metrics."), isinstance(rules, ScoringConfig)
    names = all_scores(rules if isinstance(rules, ScoringConfig) else USUAL)
    if score in names or (not is_known and ANY_TCR.fullmatch(score)):
        return score
    near = [name for name in names if name == f"official.{score}"]
    near = near or difflib.get_close_matches(score, names, n=1)
    hint = f" Did you mean `{near[0]}`?" if near else ""
    raise SkyTwinError(
        f"{where}: there is no score `{typed}`.{hint} Choose from: {', '.join(names)}."
    )
