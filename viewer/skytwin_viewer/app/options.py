"""How a viewer is set up."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from skytwin_replay.readers.base import Source


@dataclass(frozen=True)
class Probing:
    """How to probe a step. The command supplies this, as the viewer itself loads no policy."""

    budget: int
    probe: Callable[[Source, int, str], None]
    """Takes an episode, a step and a policy, and returns when the result is kept beside it."""


@dataclass(frozen=True)
class Branching:
    """How to fly on from a step. The command supplies this, as the viewer itself flies nothing."""

    policies: tuple[str, ...]
    """Only these can be started from a browser."""
    vehicles: tuple[str, ...]
    fly: Callable[[Source, int, str, str], None]
    """Takes an episode, a step, a policy and a vehicle, and returns when that flight is over."""
    probing: Probing | None = None
    """It asks the same policies."""


@dataclass(frozen=True)
class Options:
    host: str = "127.0.0.1"
    port: int | None = None
    splat_budget: int = 1_500_000
    branching: Branching | None = None
    present: bool = False
    """Play the episodes in a loop, and take no action from any browser."""
    render: Literal["auto", "server", "browser"] = "auto"
    """Who draws the splats. With `auto`, the server does at rest, and always for software WebGL."""
