"""Where a flight's tracks disagree, and which layer that points to."""

import math
from dataclasses import dataclass, replace

import numpy as np

from skytwin_core.geometry.polyline import interpolate, norms_m
from skytwin_core.geometry.transforms import wrap
from skytwin_core.utils.arrays import Bools, Floats
from skytwin_replay.analysis.alignment import poses
from skytwin_replay.analysis.collisions.estimator_resets import jumps_of
from skytwin_replay.analysis.diagnosis.events import FaultInterval, during, outages, scored_events
from skytwin_replay.analysis.diagnosis.fault import Fault, when, with_words
from skytwin_replay.episode.episode import Episode, Layer
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.episode.trajectory import Trajectory

LAG_S = 2.0
"""A vehicle that is where it was asked to be this recently is lagging, not failing."""

_CHECK_EVERY_S = 0.1
_BLOCK_ROWS = 1024
"""Poses compared at a time. An hour's flight at once would take 100 MB."""
_LAGS = 24
_DELAYS_S = np.arange(1, 61) * 0.05
_LEFT_BY_DELAY = 0.25
"""A delay explains an estimate's error if it leaves less than this share of it."""


@dataclass(frozen=True, eq=False)
class Disagreement:
    """The gaps over time between two trajectories that should agree."""

    cause: str
    layer: Layer
    t_s: Floats
    gaps_m: Floats
    gaps_rad: Floats
    delay_s: float = 0.0
    """Where the estimate is the truth, but this late."""

    def worst_m(self, start_s: float, end_s: float) -> float:
        """Return the largest gap between two times."""
        first, last = np.searchsorted(self.t_s, [start_s, end_s])
        return float(self.gaps_m[min(first, len(self.t_s) - 1) : last + 1].max())


def disagreements(episode: Episode, of_limits: bool = False) -> list[Disagreement]:
    """Compare true with estimated, and estimated with commanded, wherever both are known.

    What a safety limit withheld is part of neither. With `of_limits`, it is a third disagreement.
    """
    if episode.flown is None:
        return []
    found = [*filter(None, [_estimate(episode)]), *_tracking(episode)]
    return [each for each in found if of_limits or each.cause != "safety_stop"]


def position_fault(
    episode: Episode, found: Disagreement, rules: ScoringConfig, at_s: float
) -> Fault:
    """Return the disagreement in position at a time as a fault, dated from when it began."""
    rows = _rise(found.t_s, found.gaps_m, rules.tolerance_m / 4, at_s)
    worst = f"up to {found.worst_m(found.t_s[rows.start], math.inf):.1f} m"
    text = {
        "tracking_error": f"The vehicle was {worst} from where the policy asked it to be",
        "estimator_error": f"The position estimate was {worst} from the truth",
        "safety_stop": f"The vehicle was kept {worst} from where the policy asked it to be",
    }
    return _fault(episode, found, text[found.cause], found.gaps_m, rows)


def yaw_fault(
    episode: Episode, found: Disagreement, rules: ScoringConfig, after_s: float
) -> Fault | None:
    """Return a disagreement in yaw after a time as a fault, if it lasts longer than a lag."""
    limit_rad = math.radians(rules.tolerance_deg)
    off = (found.gaps_rad > 0.75 * limit_rad) & (found.t_s >= after_s)
    if np.diff(found.t_s, prepend=found.t_s[0])[off].sum() <= LAG_S:
        return None
    rows = _rise(found.t_s, found.gaps_rad, limit_rad / 4, float(found.t_s[off.argmax()]))
    worst = f"up to {math.degrees(found.gaps_rad.max()):.0f}°"
    if found.cause == "estimator_error":
        text = f"The heading estimate was {worst} from the truth"
    else:
        text = f"The vehicle faced {worst} from where the policy asked it to"
    return _fault(episode, found, text, found.gaps_rad, rows)


def _estimate(episode: Episode) -> Disagreement | None:
    """Return the disagreement between the true and the estimated trajectory."""
    true, estimated = episode.true, episode.estimated
    if true is None or estimated is None or true is estimated or not estimated.valid.any():
        return None
    estimated = estimated[estimated.valid]
    track = _checked(episode, true, estimated, 0.0)
    if len(track) == 0:
        return None
    gaps_m, gaps_rad = _gaps(track, estimated, 0.0)
    found = Disagreement("estimator_error", "estimator", track.t_s, gaps_m, gaps_rad)
    if intervals := outages(episode):
        # While nothing is heard, the estimate is old, not wrong. It keeps the error that it had.
        heard = ~during(intervals, track.t_s, _CHECK_EVERY_S)
        found = replace(
            found,
            gaps_m=_bridged(track.t_s, gaps_m, heard),
            gaps_rad=_bridged(track.t_s, gaps_rad, heard),
        )
        if heard.mean() > 0.5:  # A long delay reads as one outage after another.
            track, gaps_m = track[heard], gaps_m[heard]
    delay_s = _delay_s(track, estimated, gaps_m)
    is_late_link = delay_s and not episode.metadata.gps_delay_s
    return replace(found, layer="link" if is_late_link else found.layer, delay_s=delay_s)


def _bridged(t_s: Floats, gaps: Floats, known: Bools) -> Floats:
    """Return the gaps, interpolated across the rows that are not `known`."""
    return np.asarray(np.interp(t_s, t_s[known], gaps[known])) if known.any() else gaps


def _delay_s(true: Trajectory, estimated: Trajectory, gaps_m: Floats) -> float:
    """Return how late the estimate is, if that is all that is wrong with it. Otherwise return 0."""
    if gaps_m.max(initial=0) < 0.5:
        return 0.0
    some = slice(None, None, max(len(true) // 200, 1))
    later_m = estimated.positions_at((true.t_s[some] + _DELAYS_S[:, None]).ravel())
    left_m = norms_m(later_m - np.tile(true.positions_m[some], (len(_DELAYS_S), 1)))
    left_m = left_m.reshape(len(_DELAYS_S), -1).mean(axis=1)
    explained = left_m.min() < _LEFT_BY_DELAY * gaps_m[some].mean()
    return float(_DELAYS_S[left_m.argmin()]) if explained else 0.0


def _tracking(episode: Episode) -> list[Disagreement]:
    """Return how far the vehicle was from its commands, and how much of that a limit caused."""
    believed = episode.true if episode.estimated is None else episode.estimated
    commanded, sent = episode.commanded, episode.sent
    if believed is None or commanded is None or believed is commanded or not commanded.valid.any():
        return []
    commanded = commanded[commanded.valid]
    track = _checked(episode, believed, commanded, LAG_S)
    if len(track) == 0:
        return []
    asked_m, asked_rad = _gaps(track, commanded, LAG_S)
    found = Disagreement("tracking_error", "vehicle", track.t_s, asked_m, asked_rad)
    limits = scored_events(episode, "limited")
    if not limits or sent is None or not sent.valid.any():
        return [found]
    # The vehicle answers only for what it was given. The rest is the limit's doing.
    given_m, given_rad = _gaps(track, sent[sent.valid], LAG_S)
    limited = track.t_s >= limits[0].t_s - LAG_S
    own_m = np.where(limited, np.minimum(given_m, asked_m), asked_m)
    own_rad = np.where(limited, np.minimum(given_rad, asked_rad), asked_rad)
    layer = limits[0].layer if limits[0].layer not in (None, "vehicle") else None
    return [
        replace(found, gaps_m=own_m, gaps_rad=own_rad),
        Disagreement(
            "safety_stop", layer or "policy", track.t_s, asked_m - own_m, asked_rad - own_rad
        ),
    ]


def _checked(episode: Episode, track: Trajectory, wanted: Trajectory, lag_s: float) -> Trajectory:
    """Return the rows to compare with `wanted`: scored, within its span, and 0.1 s apart."""
    assert episode.flown is not None
    start_s, stop_s = episode.flown.t_s[[0, -1]]
    start_s, stop_s = max(start_s, wanted.t_s[0]), min(stop_s, wanted.t_s[-1] + 2 * lag_s)
    track = track[track.valid & (track.t_s >= start_s) & (track.t_s <= stop_s)]
    return track[np.diff(track.t_s // _CHECK_EVERY_S, append=np.inf) > 0]


def _gaps(track: Trajectory, wanted: Trajectory, lag_s: float) -> tuple[Floats, Floats]:
    """Return each pose's distance and angle to the nearest recent or next wanted pose."""
    blocks = (track[row : row + _BLOCK_ROWS] for row in range(0, len(track), _BLOCK_ROWS))
    gaps_m, gaps_rad = zip(*(_block_gaps(block, wanted, lag_s) for block in blocks), strict=True)
    return np.concatenate(gaps_m), np.concatenate(gaps_rad)


def _block_gaps(track: Trajectory, wanted: Trajectory, lag_s: float) -> tuple[Floats, Floats]:
    at_s = track.t_s[:, None]
    if lag_s > 0:
        due = np.searchsorted(wanted.t_s, track.t_s)
        earliest_s = np.minimum(track.t_s - lag_s, wanted.t_s.take(due - 2, mode="clip"))
        at_s = np.linspace(earliest_s, wanted.t_s.take(due, mode="clip"), _LAGS, axis=1)
    asked = interpolate(at_s, wanted.t_s, poses(wanted.positions_m, wanted.yaw_rad))
    gaps_m = np.linalg.norm(asked[..., :3] - track.positions_m[:, None], axis=2)
    return gaps_m.min(axis=1), np.abs(wrap(asked[..., 3] - track.yaw_rad[:, None])).min(axis=1)


def _rise(t_s: Floats, gaps: Floats, calm: float, at_s: float) -> slice:
    """Return the rows from when the gap was last below `calm` up to a time."""
    row = min(int(np.searchsorted(t_s, at_s)), len(t_s) - 1)
    before = np.flatnonzero(gaps[: row + 1] <= calm)
    return slice(int(min(before[-1] + 1, row)) if len(before) else 0, row + 1)


def _fault(episode: Episode, found: Disagreement, text: str, gaps: Floats, rows: slice) -> Fault:
    t_s, layer = float(found.t_s[rows.start]), found.layer
    text += f", from {when(episode, t_s)}"
    if found.delay_s:
        text += f", because it arrived {found.delay_s:.1f} s late"
    elif found.cause == "safety_stop":
        limits = scored_events(episode, "limited")
        nearest = min(limits, key=lambda event: abs(event.t_s - t_s))
        return Fault(found.cause, with_words(f"{text}, by a safety limit", nearest), t_s, layer)
    elif found.cause == "tracking_error":
        grown = np.diff(gaps, prepend=0)[rows].clip(min=0)
        if _mostly(grown, during(outages(episode), found.t_s[rows], LAG_S)):
            return Fault(found.cause, f"{text}, as the link dropped out.", t_s, "link")
        jumps = [FaultInterval(jump.t_s, jump.t_s) for jump in jumps_of(episode)]
        if _mostly(grown, during(jumps, found.t_s[rows], 2 * _CHECK_EVERY_S)):
            return Fault("estimator_error", f"{text}, as its estimate jumped.", t_s, "estimator")
    return Fault(found.cause, f"{text}.", t_s, layer)


def _mostly(grown: Floats, inside: Bools) -> bool:
    """Return whether most of an error's growth happened in the rows marked `inside`."""
    return bool(grown[inside].sum() > grown.sum() / 2)
