"""The configuration of a flight as plain data. An episode stores it, and a worker receives it."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BeforeValidator, ConfigDict, Field, with_config

from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.episode.scoring_config import ScoringConfig

_T = TypeVar("_T")
_Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
_Seconds = Annotated[float, Field(gt=0, le=1e6)]

MOST_LATENCY_S = 600.0


def _latency(given: Any) -> float | Literal["measured"]:
    if isinstance(given, str) and given == "measured":
        return "measured"
    with suppress(TypeError, ValueError):
        if not isinstance(given, bool) and 0 <= float(given) <= MOST_LATENCY_S:
            return float(given)
    raise ValueError(f"it must be seconds from 0 to {MOST_LATENCY_S:g}, or `measured`")


Latency = Annotated[float | Literal["measured"], BeforeValidator(_latency)]
"""The time from an observation until its answer takes effect: seconds, or the policy's own."""

Frames = Literal["all", "read", "none"]
"""Which pictures an episode keeps: one for each observation, those the policy read, or none."""


@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class ComponentConfig:
    """A kind of interface, policy or vehicle, with its settings."""

    kind: str
    settings: dict[str, Any] = field(default_factory=dict)


@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class Parent:
    """The episode that a branch starts from, and the step at which it leaves that episode."""

    path: str
    """`PATH`, or `PATH#NAME` where the path holds several episodes."""
    step: Annotated[int, Field(ge=0)]


@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True, kw_only=True)
class FlightOptions:
    """The settings of a flight that are known before its scene and its task have been found."""

    seed: Annotated[int, Field(ge=0)] = 0
    target: str | None = None
    """The landmark, outline or object of a generated task. By default the seed picks one."""
    policy: ComponentConfig = ComponentConfig("expert", {"privileged": True})
    vehicle: ComponentConfig = ComponentConfig("kinematic")
    body_radius_m: _Positive = 0.5
    leash_m: _Positive = 10.0
    """How far the previous target may be from the vehicle and still be built on."""
    policy_timeout_s: _Seconds = 120.0
    warm_up_timeout_s: _Seconds = 900.0
    """The default is long enough to load and compile a large model."""
    latency_s: Latency | None = None
    """By default it is measured, but a branch with its parent's policy keeps the parent's."""
    length: str | None = None
    """The length of a generated search, such as `standard`."""
    split: str | None = None
    """The split of a generated task, in a suite that holds targets out."""
    frames: Frames = "all"
    lod_px: _Positive | None = None
    """Its cameras may merge splats into blobs that look up to this wide. By default none are."""
    parent: Parent | None = None
    stages: Path | None = None
    tasks: Path | None = None
    """`--stages` and `--tasks`, for reading the episodes that `task` and `parent` name."""
    rules: ScoringConfig | None = None
    """The rules of its suite, or of the suite that flew its parent or its task."""
    policy_name: str | None = None
    variant: str | None = None
    """A suite's names for its policy and its variant."""


@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class FlightSpec(FlightOptions):
    """The complete configuration of one flight, as its episode stores it."""

    scene: str
    """The scene's path, or `demo`."""
    task: str
    """A kind of task to generate, or the `PATH[#NAME]` of an episode whose task is flown again."""
    interface: ComponentConfig = ComponentConfig("native")


def deadlines(timeout_s: float | None, warm_up_s: float | None) -> dict[str, float]:
    """Return the timeout fields that a user's arguments set.

    A timeout that is given alone limits the warm-up too.
    """
    given = {
        "policy_timeout_s": timeout_s,
        "warm_up_timeout_s": timeout_s if warm_up_s is None else warm_up_s,
    }
    return {name: limit_s for name, limit_s in given.items() if limit_s is not None}


def latency_from(given: Any) -> Latency | None:
    """Return the latency that a user's argument gives, if there is one."""
    try:
        return None if given is None else _latency(given)
    except ValueError as error:
        raise SkyTwinError(f"--latency is {given!r:.40}, but {error}.") from None


def pick(table: Mapping[str, _T], kind: str, what: str) -> _T:
    if kind not in table:
        raise SkyTwinError(f"There is no {what} `{kind}`. Choose from: {', '.join(table)}.")
    return table[kind]
