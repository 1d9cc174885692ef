"""The gap between two runs' flights of each task. Unlike the scores, it needs their files."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.analysis.gap.distance import Gap, gap_between
from skytwin_replay.episode.episode import Episode
from skytwin_replay.episode.trajectory import Trajectory
from skytwin_replay.runs.run import Run


@dataclass(frozen=True)
class TaskGap:
    """The gap between each run's first flight of one task."""

    key: str
    before: str
    after: str
    """The episodes' names."""
    gap: Gap | None
    why_unknown: str | None = None


def task_gaps(before: Run, after: Run) -> Iterator[TaskGap]:
    """Yield the gap of each task that both runs flew. Its episodes are read only then."""
    earlier, later = _first_flights(before), _first_flights(after)
    for key in filter(later.__contains__, earlier):
        names = before.results[earlier[key]].name, after.results[later[key]].name
        try:
            gap = gap_of(_read(before, earlier[key]), _read(after, later[key]))
        except (SkyTwinError, OSError) as error:
            yield TaskGap(key, *names, None, str(error))
        else:
            yield TaskGap(key, *names, gap)


def gap_of(first: Episode, second: Episode) -> Gap:
    """Return the gap between two flights, from the start of each, or raise with the reason.

    A flight of `refly` is set on its original's clock, beside that original or another of its own.
    """
    if bool(first.scene) != bool(second.scene) and (first.metadata.log or second.metadata.log):
        raise SkyTwinError("Only one of the flights is placed in a scene. Pass --scene.")
    is_shared = _share_a_clock(first, second)
    if gap := gap_between(_timed(first, is_shared), _timed(second, is_shared)):
        return gap
    raise SkyTwinError("The flights share no time at which both have a position.")


def _share_a_clock(first: Episode, second: Episode) -> bool:
    ours, theirs = first.metadata.refly, second.metadata.refly
    if ours and theirs and ours.original == theirs.original:
        return True
    return _repeats(first, second) or _repeats(second, first)


def _repeats(twin: Episode, other: Episode) -> bool:
    """Return whether `other` is the original of `twin`, wherever its file now is."""
    info, track = twin.metadata.refly, other.best_track
    if not (info and track and track.valid.any() and twin.original):
        return False
    t_s = twin.original.t_s - twin.original.t_s[0] + info.span_s[0]
    apart_m = track[track.valid].positions_at(t_s) - twin.original.positions_m
    return bool(abs(apart_m).max() < 1e-3)


def _timed(episode: Episode, on_originals_clock: bool) -> Trajectory:
    if (flown := episode.flown) is None:
        raise SkyTwinError("One of the flights has no path.")
    if not on_originals_clock:
        return replace(flown, t_s=flown.t_s - flown.t_s[0])
    if info := episode.metadata.refly:
        return replace(flown, t_s=flown.t_s - flown.t_s[0] + info.span_s[0])
    return episode.best_track or flown


def _first_flights(run: Run) -> dict[str, int]:
    rows: dict[str, int] = {}
    for row, result in enumerate(run.results):
        if result.started:
            rows.setdefault(result.key, row)
    return rows


def _read(run: Run, row: int) -> Episode:
    """Return an episode. Only its analysis says which part of a log is scored."""
    episode = run.sources[row].read()
    return run.replay(row).episode if episode.metadata.log else episode
