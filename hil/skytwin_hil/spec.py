"""A flight as plain data: what an episode stores, and what a worker receives."""

from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import ConfigDict, Field, with_config

_Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class Part:
    """A row of a table of interfaces, policies or vehicles, with that row's own settings."""

    kind: str
    settings: dict[str, Any] = field(default_factory=dict)


@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class FlightSpec:
    scene: str
    """What `open_scene` takes."""
    task: str
    """A kind of task to generate, or the path of an episode whose task is flown again."""
    seed: Annotated[int, Field(ge=0)] = 0
    target: str | None = None
    """The landmark, outline or object of a generated task. By default the seed picks one."""
    interface: Part = Part("native")
    policy: Part = Part("expert")
    vehicle: Part = Part("kinematic")
    body_radius_m: _Positive = 0.5
    leash_m: _Positive = 10.0
    """How far the previous target may be from the vehicle and still be built on."""
    policy_timeout_s: _Positive = 120.0
