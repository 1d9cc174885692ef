"""Reduces a policy's flights to one trial for each task, since repeats are not independent."""

from collections.abc import Hashable, Iterable, Sequence
from statistics import median
from typing import NamedTuple, TypeVar

from skytwin_core.utils.arrays import Vec3
from skytwin_replay.analysis.result import Result

_T = TypeVar("_T", bound=Hashable)
_ASTRAY = ("wrong_target", "flew_away")
_NOT_THE_POLICYS_ENDINGS = ("server_error", "link_lost", "takeover", "interrupted")


class Trial(NamedTuple):
    """What the policy did on one task. Of repeated flights, it holds what most of them did."""

    result: Result
    """One of the flights, for what the task is."""
    failed: bool
    undone: bool | None
    """Whether `task_done` is false. None where there is no such score, as in a search."""
    stage: str | None
    """The name of the stage in which the cause began."""
    astray: bool
    """It went somewhere other than its target, whether or not that has a name."""
    place: str | None
    place_m: Vec3 | None
    step_ratio: float | None
    flights: int = 1


def trials_of(results: Iterable[Result]) -> list[Trial]:
    """Return a trial for each task, leaving out the flights that say nothing of the policy."""
    by_key: dict[str, Trial] = {}
    repeated: dict[str, list[Trial]] = {}
    for trial in filter(None, map(_trial, results)):
        key = trial.result.key
        if (first := by_key.setdefault(key, trial)) is not trial:
            repeated.setdefault(key, [first]).append(trial)
    by_key |= {key: _merged(flights) for key, flights in repeated.items()}
    return list(by_key.values())


def _trial(result: Result) -> Trial | None:
    diagnosis, failed = result.diagnosis, result.success is False
    if diagnosis is None or not result.started or result.ending in _NOT_THE_POLICYS_ENDINGS:
        return None
    if failed and diagnosis.layer not in ("policy", None):
        return None
    if not (failed or result.success or diagnosis.cause == "none"):
        return None
    if not (result.task or result.is_scored):
        return None
    # Only a traversal that was otherwise done goes unknown, so leaving those out would bias it.
    undone = result.metrics["task_done"] == 0 if "task_done" in result.metrics else None
    if not failed:
        return Trial(result, False, undone, None, False, None, None, result.step_ratio)
    stage = next((each.name for each in result.stages if each.id == diagnosis.stage), None)
    place, place_m = diagnosis.place, diagnosis.place_m
    astray = diagnosis.cause in _ASTRAY or place is not None or place_m is not None
    return Trial(result, True, undone, stage, astray, place, place_m, result.step_ratio)


def _merged(flights: Sequence[Trial]) -> Trial:
    known = [flight.undone for flight in flights if flight.undone is not None]
    ratios = [flight.step_ratio for flight in flights if flight.step_ratio is not None]
    place = _majority([flight.place for flight in flights])
    spots_m = [f.place_m for f in flights if f.place == place and f.place_m is not None]
    return Trial(
        result=flights[0].result,
        failed=bool(_majority([flight.failed for flight in flights])),
        undone=bool(_majority(known)) if known else None,
        stage=_majority([flight.stage for flight in flights]),
        astray=bool(_majority([flight.astray for flight in flights])),
        place=place,
        place_m=middle_of(spots_m) if 2 * len(spots_m) > len(flights) else None,
        step_ratio=median(ratios) if ratios else None,
        flights=len(flights),
    )


def _majority(values: Sequence[_T]) -> _T | None:
    """Return the value that more than half have, if there is one."""
    return next((value for value in set(values) if 2 * values.count(value) > len(values)), None)


def middle_of(points_m: Sequence[Vec3]) -> Vec3:
    """Return the median of some points along each axis."""
    x_m, y_m, z_m = (median(axis) for axis in zip(*points_m, strict=True))
    return x_m, y_m, z_m
