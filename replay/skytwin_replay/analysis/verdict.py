"""What the analysis concludes, as plain data."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from skytwin_core.utils.arrays import Vec3
from skytwin_replay.analysis.causes import CAUSE_NAME
from skytwin_replay.episode.episode import Layer


@dataclass(frozen=True, slots=True)
class StageResult:
    """Whether one stage of a route was passed, and why."""

    id: int
    name: str
    status: Literal["passed", "failed", "not_reached"]
    span_s: tuple[float, float] | None
    """When it was flown. None if it was not reached."""
    reason: str

    @staticmethod
    def not_reached(id: int, name: str) -> "StageResult":
        return StageResult(id, name, "not_reached", None, "Not reached.")


@dataclass(frozen=True, slots=True)
class Finding:
    """Something that is worth knowing about a flight, beside its cause."""

    kind: str
    """A cause, one of our other kinds, such as `near_miss` or `gap`, or a plugin's."""
    text: str
    step: int | None = None
    t_s: float | None = None


@dataclass(frozen=True, slots=True)
class Diagnosis:
    """Why a flight failed, where that began, and what else was found."""

    cause: Annotated[str, Field(pattern=CAUSE_NAME)]
    """The name of a `Cause`, or `none`."""
    summary: str
    """One plain sentence, with the evidence."""
    layer: Layer | None = None
    step: int | None = None
    """Where the cause began; `t_s`, `stage` and `position_m` are of that moment."""
    t_s: float | None = None
    stage: int | None = None
    position_m: Vec3 | None = None
    contact_step: int | None = None
    findings: tuple[Finding, ...] = ()
    place: str | None = None
    """The name of the place that the flight went to instead of its target."""
    place_m: Vec3 | None = None
    """Where it went instead. A spot with no name has this too."""
    story: tuple[str, ...] = ()
    """What the flight did: a line for each stage, or for each part of a task with no stages."""
