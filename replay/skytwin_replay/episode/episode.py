"""One flight, whatever recorded it. What a source lacks is absent, never invented."""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from skytwin_core.geometry.camera import Mount
from skytwin_core.utils.arrays import Floats, Image, Vec3
from skytwin_core.utils.validation import validated
from skytwin_replay.episode.metadata import Metadata
from skytwin_replay.episode.mission import Mission
from skytwin_replay.episode.task import Task
from skytwin_replay.episode.trajectory import LoggedSetpoints, Throttle, Trajectory
from skytwin_scene.annotations import Landmark

NOMINAL_STEP_S = 0.2
"""The step length given to a source with no clock."""

Layer = Literal[
    "policy", "vehicle", "estimator", "link", "camera", "scene", "server", "program", "mission"
]

Ending = Literal[
    "stop",
    "budget",
    "contact",
    "policy_error",
    "policy_stall",
    "server_error",
    "link_lost",
    "takeover",
    "safety_stop",
    "interrupted",
]
ORDINARY_ENDINGS = ("stop", "budget")
"""After these, a vehicle has come to rest at its last target."""

TOUCHED, AT_REST = "touched", "at_rest"
"""The kinds of event that follow an ending: the airframe's first touch, and the run-out's end."""


@dataclass(frozen=True)
class Event:
    """Something that happened at one moment of a flight."""

    t_s: float
    kind: str
    """An `Ending`, or something that the flight survived.

    A `mode` has the flight mode's name as its text, and lasts until the next. A `message` is the
    autopilot's own words. A `reset` is a jump of its estimate.
    """
    text: str = ""
    layer: Layer | None = None
    """The layer that provoked it, where the recorder knew."""


@dataclass(frozen=True)
class ObservedState:
    """The state in an observation. The tracks have neither its velocity nor its age."""

    t_s: float
    position_m: Vec3
    wxyz: tuple[float, float, float, float]
    velocity_m_s: Vec3


@dataclass(frozen=True)
class Decision:
    """What the policy answered at a step. It leads to the next step."""

    step: int
    action: Any
    """Plain JSON data, in the interface's own terms."""
    reply: str | None = None
    """A model's raw reply."""
    plan_m: tuple[Vec3, ...] = ()
    """Where a chunk of actions would lead."""
    extras: dict[str, Any] = field(default_factory=dict)
    """The keys that the policy returned beside its actions, as JSON data."""
    latency_s: Annotated[float, Field(ge=0, le=1e6)] | None = None
    """The time from the observation until this took effect. None on a vehicle with no clock."""
    observed: ObservedState | None = None
    """What the policy was told of the vehicle. An earlier SkyTwin did not record it."""


@dataclass(frozen=True)
class Frame:
    """An image that the policy received. Its pixels load on demand."""

    t_s: float
    camera: str
    load: Callable[[], Image]
    mount: Mount | None = None
    """The camera as a gimbal aimed it for this frame, if that was recorded."""


@dataclass(frozen=True, eq=False)
class RolloutRows:
    """HUGE-Bench's (n, 4) arrays exactly as saved, bad values included, for its scorer."""

    reference: Floats
    predicted: Floats


@dataclass(frozen=True)
class SearchOutcome:
    """What a search benchmark's evaluator reported, under its own radius."""

    success: bool | None
    oracle_success: bool | None
    """Both are None where the log ends before the evaluator's verdict."""
    collision: bool
    distance_to_goal_m: float
    travelled_m: float
    steps: int
    distances_m: tuple[float, ...] = ()
    """The distance to the goal at every step, from the console log. NaN where it is not known."""
    radius_range_m: tuple[float, float] = (0.0, np.inf)
    """The evaluator does not record its radius, but its verdicts confine it to this range."""


@dataclass(frozen=True, eq=False)
class Episode:
    """One flight: its task, its trajectories, and what the policy saw and decided."""

    path: Path
    task: Task
    scene: str | None = None
    """The scene's name."""
    scene_source: str | None = None
    """Where the scene was when the flight was recorded."""

    true: Trajectory | None = None
    estimated: Trajectory | None = None
    commanded: Trajectory | None = None
    """What the policy asked for, before any leash or safety limit, stamped when it was due."""
    sent: Trajectory | None = None
    """What the vehicle was given."""
    original: Trajectory | None = None
    """The flight that `refly` repeats, on this episode's clock."""
    throttle: Throttle | None = None
    logged_setpoints: LoggedSetpoints | None = None
    logged_parameters: Mapping[str, float] = field(default_factory=dict)
    """A log's setpoints with their rates, and its autopilot's parameters. No export keeps them."""
    scored_span_s: tuple[float, float] = (-np.inf, np.inf)
    """The time that is scored. It leaves out take-off, the transit to the start and the landing."""

    step_t_s: Floats | None = None
    """Step `k` is the state after `k` actions. A flight log has no steps."""
    nominal_clock: bool = False
    decisions: tuple[Decision, ...] = ()

    mounts: tuple[Mount, ...] = ()
    frames: tuple[Frame, ...] = ()

    events: tuple[Event, ...] = ()
    ending: Ending | None = None
    """How the flight ended, or None if the source does not say."""
    finished: bool = True
    """False for a file that is still being written, or whose writer was killed."""

    is_reference: bool = False
    """A benchmark's recording of its own route, which no policy flew."""

    mission: Mission | None = None
    """Present if the file is a mission, which is placed anew in each scene."""

    other_goals: tuple[Landmark, ...] = ()
    """The goals of a benchmark's other searches that lie near this one's end, to name objects."""

    reported: RolloutRows | SearchOutcome | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Plain data that reproduces the run. `metadata` is its typed form."""
    notes: tuple[str, ...] = ()
    """What a reader wants the user to know."""

    @cached_property
    def metadata(self) -> Metadata:
        """The settings, parsed into a type."""
        return validated(Metadata, dict(self.settings), f"{self.path}, its settings")

    def with_settings(self, **settings: Any) -> "Episode":
        """Return a copy in which these settings are added or replaced."""
        return replace(self, settings={**self.settings, **settings})

    @property
    def best_track(self) -> Trajectory | None:
        """The true track, else the estimated one."""
        return self.estimated if self.true is None else self.true

    @cached_property
    def flown(self) -> Trajectory | None:
        """The valid, scored rows of the best track."""
        track = self.best_track
        if track is None or len(track) == 0:
            return None
        start_s, end_s = self.scored_span_s
        if not ((track.t_s >= start_s) & (track.t_s <= end_s)).any():
            # A flight can end before a real aircraft's next position comes.
            start_s = track.t_s[track.t_s < start_s].max(initial=-np.inf)
        track = track.valid_part()
        keep = (track.t_s >= start_s) & (track.t_s <= end_s)
        return track[keep] if keep.any() else None

    @property
    def has_ended(self) -> bool:
        """Whether the flight is over. Only then does it get a verdict."""
        return self.finished or self.ending is not None

    def observation(self, step: int, scene: str | Path | None = None) -> Any:
        """Return the observation that the policy answered at a step, in its interface's form.

        Pictures that were not kept, and depth, are rendered again in the episode's own scene, or
        else in `scene`. No policy is loaded.
        """
        # Interfaces lie above this package, so the function is named, and imported when used.
        observe = pkgutil.resolve_name("skytwin_hil.flight.history:observation_of")
        return observe(self, step, scene)

    def step_at(self, t_s: float) -> int | None:
        """Return the step at which the move that is under way at this time ends."""
        if self.step_t_s is None or len(self.step_t_s) == 0:
            return None
        return min(int(np.searchsorted(self.step_t_s, t_s - 1e-6)), len(self.step_t_s) - 1)
