"""What a metric declares about itself, and what it is computed from."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args

from skytwin_replay.analysis.diagnosis.route.errors import RouteErrors
from skytwin_replay.analysis.metrics.route import coverage
from skytwin_replay.analysis.metrics.search import Approach
from skytwin_replay.analysis.run_out.outcome import RunOut
from skytwin_replay.episode.episode import Episode
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.episode.task import Task
from skytwin_replay.episode.trajectory import Trajectory
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.mesh.swept_sphere import Sweep

Scope = Literal["flights", "routes", "searches"]
"""`flights` is every flight, including a log that has no task."""

View = Literal["summary", "full", "list", "flight", "suite"]
"""Where a metric can be shown. The JSON, the index, gates and `compare` always have every metric.

- `summary`: the means that `score` prints, and the scores in the viewer, a film and a report
- `full`: the means that `score --full` prints
- `list`: a column in a list of episodes
- `flight`: the line that `fly` prints after a flight
- `suite`: the table that `eval` prints
"""

SHARE = (0.0, 1.0)
"""The limits of a metric that is a share of a whole."""


@dataclass(frozen=True, eq=False)
class ScoredFlight:
    """A flight, with the results that its metrics and diagnosis rules may build on."""

    episode: Episode
    rules: ScoringConfig
    success: bool | None
    collision: bool | None
    """None if collisions were not checked."""
    sweep: Sweep | None = None
    """The path's clearance from the mesh. None unless the mesh could check the whole flight."""
    route_errors: RouteErrors | None = None
    approach: Approach | None = None
    run_out: RunOut | None = None
    """What the aircraft did after its ending, where that was recorded."""

    @property
    def flown(self) -> Trajectory:
        """The scored part of the flown path, in the scene's frame."""
        assert self.episode.flown is not None, "only a search's evaluator can score with no path"
        return self.episode.flown

    @property
    def mesh(self) -> Mesh | None:
        """The scene's mesh, if it could check the whole flight."""
        return self.sweep.mesh if self.sweep else None

    @property
    def against_route(self) -> RouteErrors:
        """The comparison of the flight with its route."""
        assert self.route_errors is not None, "only the metrics of routes ask for it"
        return self.route_errors

    @cached_property
    def coverage(self) -> dict[float, float]:
        """The share of the route that the flight came near, by the distance that counts as near."""
        return coverage(self.against_route.route, self.flown.positions_m, self.rules)


@dataclass(frozen=True, eq=False)
class Metric:
    """One score of a flight. Every table, gate and view takes what it needs to know from here."""

    name: str
    """Its key in the JSON and its name in a gate: lower case, digits and underscores."""
    label: str
    meaning: str
    """A plain phrase with no full stop, for a reader who has not met the metric."""
    compute: Callable[[ScoredFlight], bool | float | None]
    """Returns None where the value cannot be known."""
    better: Literal["higher", "lower"] | None
    """None if neither is better. A `no-worse` gate then refuses the metric."""
    unit: str = ""
    applies_to: Scope = "flights"
    is_rate: bool = False
    """It is yes or no for one flight, so its mean is a rate."""
    limits: tuple[float, float] = (-math.inf, math.inf)
    """The least and the most that it can be. A rate's are always 0 and 1."""
    needs_mesh: bool = False
    """It is not known where collisions were not checked."""
    is_outcome: bool = False
    """A collision undoes it, so where that was not checked it is known only for failed flights.

    The mean of its known values would be too low, so a summary gives bounds in its place.
    """
    shown_in: tuple[View, ...] = get_args(View)

    def __post_init__(self) -> None:
        if not all(isinstance(text, str) for text in (self.label, self.meaning, self.unit)):
            raise ValueError("a metric's label, meaning and unit must be text")
        if self.better not in ("higher", "lower", None):
            raise ValueError(f"`better` must be 'higher', 'lower' or None, not {self.better!r}")
        if self.applies_to not in get_args(Scope):
            raise ValueError(f"`applies_to` must be one of {get_args(Scope)}")
        if not set(self.shown_in) <= set(get_args(View)):
            raise ValueError(f"`shown_in` must be some of {get_args(View)}")
        least, most = self.limits
        if not float(least) < float(most):
            raise ValueError("`limits` must be the least value and then the most")
        if self.is_rate:
            object.__setattr__(self, "limits", SHARE)

    @property
    def is_share(self) -> bool:
        """Whether it runs from 0 to 1."""
        return self.limits == SHARE

    @property
    def heading(self) -> str:
        """The label with the unit, as in `To goal (m)`."""
        return f"{self.label} ({self.unit})" if self.unit else self.label

    def is_worse(self, change: float) -> bool:
        """Return whether a change of this sign is for the worse."""
        return self.better == ("lower" if change > 0 else "higher")


def scope_of(task: Task) -> Scope:
    """Return the narrowest scope that holds a flight of this task."""
    if task.is_search:
        return "searches"
    return "flights" if task.route is None else "routes"
