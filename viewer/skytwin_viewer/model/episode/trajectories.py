"""An episode's tracks as they are shown: whole, and with their holes."""

from dataclasses import dataclass

import numpy as np

from skytwin_core.geometry.polyline import runs_of
from skytwin_core.geometry.transforms import Pose
from skytwin_replay.analysis.diagnosis.not_started import is_dry_run
from skytwin_replay.analysis.time_series import ALIKE_M
from skytwin_replay.episode.episode import Episode
from skytwin_replay.episode.trajectory import Trajectory

Span = tuple[float, float]

TAKE_OFF = "take-off and transit"
_LEAST_STRETCH_S = 0.5


@dataclass(frozen=True)
class UnscoredSpan:
    """A part of a flight that is not scored."""

    start_s: float
    end_s: float
    name: str


def whole_path(episode: Episode) -> Trajectory | None:
    """Return the valid rows of the best track, with the take-off and the landing."""
    return _drawable(episode.best_track)


def other_tracks(episode: Episode) -> dict[str, Trajectory]:
    """Return those of the episode's other tracks that differ from the best one."""
    best = whole_path(episode)
    given = {"estimated": episode.estimated, "commanded": episode.commanded, "sent": episode.sent}
    given["original"] = episode.original
    drawable = {name: _drawable(track) for name, track in given.items()}
    return {name: track for name, track in drawable.items() if track and _differs(track, best)}


def pose_if_known(track: Trajectory, t_s: float) -> Pose | None:
    """Return the pose at a time, or None in a hole.

    It never interpolates across a jump. The track must still have its invalid rows.
    """
    row = max(int(np.searchsorted(track.t_s, t_s + 1e-9, side="right")) - 1, 0)
    if not track.valid[row]:
        return None
    flies_on = row + 1 < len(track) and track.valid[row + 1] and not track.resets[row + 1]
    return track[row : row + 1 + bool(flies_on)].pose_at(t_s)


def invalid_spans_s(episode: Episode) -> list[Span]:
    """Return when the estimate was invalid or, with no estimate, when the true pose was."""
    track = episode.true if episode.estimated is None else episode.estimated
    if track is None:
        return []
    return [(start, end) for start, end in track.t_s.take(runs_of(~track.valid), mode="clip")]


def unscored(episode: Episode, path: Trajectory) -> list[UnscoredSpan]:
    """Return the parts of the path before and after the scored one."""
    first_s, last_s = float(path.t_s[0]), float(path.t_s[-1])
    if (flown := episode.flown) is None:
        return [UnscoredSpan(first_s, last_s, "dry run" if is_dry_run(episode) else TAKE_OFF)]
    climbs, descends = flown.positions_m[[0, -1], 2] - path.positions_m[[0, -1], 2] > 1
    before = UnscoredSpan(first_s, float(flown.t_s[0]), TAKE_OFF if climbs else "before the start")
    after = UnscoredSpan(float(flown.t_s[-1]), last_s, "landing" if descends else "after the end")
    return [part for part in (before, after) if part.end_s - part.start_s > _LEAST_STRETCH_S]


def _drawable(track: Trajectory | None) -> Trajectory | None:
    return track.valid_part() if track is not None and track.valid.any() else None


def _differs(track: Trajectory, best: Trajectory | None) -> bool:
    if best is None:
        return True
    # A contact cuts the last move short, which alone makes no second track.
    track = track[:-1] if len(track) > 1 and track.t_s[-1] >= best.t_s[-1] else track
    return bool(np.abs(best.positions_at(track.t_s) - track.positions_m).max() > ALIKE_M)
