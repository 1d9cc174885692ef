"""What an episode's settings say that it was flown with: its rules, policy and variant."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from skytwin_core.utils.validation import plain, validated
from skytwin_replay.episode.episode import Episode
from skytwin_replay.episode.scoring_config import ScoringConfig

_NAMING_A_POLICY = ("object", "file", "model", "url", "episode", "name")
"""The settings that say which policy of its kind flew. The first that a policy has counts."""


def own_rules(episode: Episode) -> ScoringConfig | None:
    """Return the rules of the suite that flew an episode or its parent, or None if none did."""
    spec, where = _spec(episode), f"{episode.path}, its rules"
    if spec.get("rules") is not None:
        return validated(ScoringConfig, spec["rules"], where)
    if spec.get("body_radius_m", ScoringConfig.body_radius_m) != ScoringConfig.body_radius_m:
        return validated(ScoringConfig, {"body_radius_m": spec["body_radius_m"]}, where)
    return None


def policy_of(episode: Episode) -> str | None:
    """Return a suite's name for the policy, or else what `--policy` was given."""
    match _spec(episode):
        case {"policy_name": str(name)}:
            return name
        case {"policy": {"kind": str(kind), "settings": dict(settings)}}:
            names = (settings.get(key) for key in _NAMING_A_POLICY)
            return next((name for name in names if isinstance(name, str)), kind)
    return None


def variant_of(episode: Episode) -> str | None:
    """Return the name of the episode's variant, if its suite has several."""
    variant = _spec(episode).get("variant")
    return variant if isinstance(variant, str) and variant else None


def in_suite(episode: Episode, rules: ScoringConfig, policy: str, variant: str | None) -> Episode:
    """Return the episode with these in its settings, as a suite's flight records them."""
    if not (spec := _spec(episode)):
        return episode
    known = {"rules": plain(rules), "policy_name": policy, "variant": variant}
    return replace(episode, settings={**episode.settings, "spec": {**spec, **known}})


def _spec(episode: Episode) -> Mapping[str, Any]:
    spec = episode.settings.get("spec")
    return spec if isinstance(spec, dict) else {}
