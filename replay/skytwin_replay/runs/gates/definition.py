"""Gates: what a run must achieve, as one line of text each. See docs/reference/gates.md."""

import difflib
import re
from dataclasses import dataclass
from typing import Literal

from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.analysis.analyse import SEARCH_METRICS, route_metric_names
from skytwin_replay.analysis.metrics.huge_bench_official import TCR_THRESHOLDS_M
from skytwin_replay.analysis.result import Result
from skytwin_replay.episode.scoring_config import USUAL, RuleChoice, ScoringConfig

_OF_ANY = ("success", "collision", "min_clearance_m")
_OF_SEARCHES = (
    *SEARCH_METRICS,
    *(f"official.{name}" for name in ("success", "oracle_success", "dts_m", "collision")),
)

_CLAIM_NO_COLLISION = ("min_clearance_m", "official.cr", "official.cspl")
"""A mesh gives these a value even where it lies in the wrong place to check the flight."""

_SCORE = r"\s*(?P<score>[\w.@]+)\s*"
_NUMBER = r"\s*(?P<limit>(\d+\.?\d*|\.\d+)(e-\d+)?)"
_THRESHOLD = re.compile(rf"(?P<every>every\s*:)?{_SCORE}(?P<sign>[<>]=?|==){_NUMBER}")
_NO_WORSE = re.compile(rf"no-worse\s*:{_SCORE}(:{_NUMBER})?")
_ANY_TCR = re.compile(r"tcr@\d+(\.\d+)?")
_FORMS = (
    "Write it like 'avg_tcr>=0.9', 'every:collision<=0' or 'no-worse:avg_tcr:0.02'. "
    "In a shell, keep the quotes."
)


@dataclass(frozen=True)
class Gate:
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
        return f"{'every:' * (self.kind == 'every')}{self.score}{self.sign}{self.limit:.12g}"

    @property
    def name(self) -> str:
        """The score's, within its own set."""
        return self.score.removeprefix("official.")

    def applies_to(self, result: Result) -> bool:
        """A route's scores say nothing of a search, nor a search's of a route."""
        return self.score in _OF_ANY or result.is_search == (self.score in _OF_SEARCHES)

    def value_of(self, result: Result) -> float | None:
        if self.score == "success":
            return result.success
        if self.score in _CLAIM_NO_COLLISION and result.why_unchecked:
            return None
        scores = result.metrics if self.score == self.name else result.official or {}
        return scores.get(self.name)


def parse_gate(text: str, rules: RuleChoice, where: object) -> Gate:
    """`where` names the flag or key that held the text. The rules say which TCRs there are.

    While the rules are still a run's own, and not yet known, any TCR is let through.
    """
    where = f"{where} '{text}'"
    if found := _THRESHOLD.fullmatch(text.strip()):
        score, limit = _known(found["score"], rules, where), float(found["limit"])
        gate = Gate("every" if found["every"] else "mean", score, limit, found["sign"])
    elif found := _NO_WORSE.fullmatch(text.strip()):
        gate = Gate("no-worse", _known(found["score"], rules, where), float(found["limit"] or 0))
    else:
        raise SkyTwinError(f"{where}: this is not a gate. {_FORMS}")
    if gate.limit > 1 and not gate.score.endswith("_m"):
        raise SkyTwinError(f"{where}: {gate.score} runs from 0 to 1. Write 90 % as 0.9.")
    return gate


def score_names(rules: ScoringConfig) -> list[str]:
    """Every score that a gate can name."""
    official = [f"tcr@{near_m:g}" for near_m in TCR_THRESHOLDS_M]
    official += ["avg_tcr", "ndtw", "nsp", "sr", "cr", "spl", "cspl"]
    return [
        *_OF_ANY,
        *route_metric_names(rules),
        *_OF_SEARCHES,
        *(f"official.{name}" for name in official),
    ]


def _known(typed: str, rules: RuleChoice, where: object) -> str:
    score, is_known = typed.lower().removeprefix("metrics."), isinstance(rules, ScoringConfig)
    names = score_names(rules if isinstance(rules, ScoringConfig) else USUAL)
    if score in names or (not is_known and _ANY_TCR.fullmatch(score)):
        return score
    near = [name for name in names if name == f"official.{score}"]
    near = near or difflib.get_close_matches(score, names, n=1)
    hint = f" Did you mean `{near[0]}`?" if near else ""
    raise SkyTwinError(
        f"{where}: there is no score `{typed}`.{hint} Choose from: {', '.join(names)}."
    )
