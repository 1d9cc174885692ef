"""The tolerances of scoring, which the papers leave open. Every result file records them."""

from dataclasses import dataclass, fields, replace
from typing import Annotated

from pydantic import ConfigDict, Field, with_config

_Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class ScoringConfig:
    """The tolerances that an episode is scored with. Users call them the rules."""

    tcr_thresholds_m: Annotated[tuple[_Positive, ...], Field(min_length=1)] = (1.0, 2.0, 5.0)
    body_radius_m: _Positive = 0.5
    ndtw_scale_m: _Positive = 3.0
    ndtw_spacing_m: _Positive = 1.0
    tolerance_m: _Positive = 3.0
    tolerance_deg: _Positive = 20.0
    followed_share: Annotated[float, Field(gt=0, le=1)] = 0.9
    """How much of a moving stage must be followed, in order, for it to pass."""
    near_miss_m: _Positive = 1.5
    """A clearance under this is listed as a near miss."""
    goal_radius_m: _Positive = 3.0


@dataclass(frozen=True)
class OwnRules:
    """A request for the rules of each episode's own suite, or the defaults if it has none."""

    goal_radius_m: float | None = None
    """If given, it replaces theirs."""


RuleChoice = ScoringConfig | OwnRules
USUAL = ScoringConfig()


def rules_for(choice: RuleChoice, own: ScoringConfig | None) -> ScoringConfig:
    """Return the rules that judge an episode, given those of its suite."""
    if isinstance(choice, ScoringConfig):
        return choice
    rules = own or USUAL
    if choice.goal_radius_m is None:
        return rules
    return replace(rules, goal_radius_m=choice.goal_radius_m)


def differences(rules: ScoringConfig, others: ScoringConfig) -> str:
    """Return where `rules` differ from `others`, as in `tolerance_m 1.0, not 3.0`."""
    values = (
        (f.name, getattr(rules, f.name), getattr(others, f.name)) for f in fields(ScoringConfig)
    )
    return "; ".join(f"{name} {a}, not {b}" for name, a, b in values if a != b)
