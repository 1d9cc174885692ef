"""Steps of a log's clock, as when it is set by GPS or a time server in flight."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from skytwin_core.utils.arrays import Bools, Floats

_LEAST_STEP_S = 0.25
_LONGEST_SILENCE_S = 1e5
"""A clock that goes on by more than this was set, whatever the aircraft did."""
_ROWS_AROUND = 5
_MOST_LATE_ROWS = 30
_MOST_STEPS = 100
_OUT_OF_ORDER_S = 0.05
_LEAST_MISSED_M = 0.5


@dataclass(frozen=True)
class ClockStep:
    """One step of a clock. Its times are those of a clock without the earlier steps."""

    last_s: float
    """The last stamp before the step."""
    by_s: float
    """Negative for a step back."""
    into_log_s: float


def steps_in(
    t_s: Floats, positions_m: Floats | None = None, received_s: Floats | None = None
) -> list[ClockStep]:
    """Return the steps in the stamps of one stream, whose rows are in the order of recording.

    A step forward looks like a silence. It counts as a step only if the aircraft's positions, or
    else the times at which the rows were received, show that no time was missed.
    """
    took_s = np.diff(t_s)
    if not (took_s > 0).any() or not np.isfinite(t_s).all():
        return []
    usual_s = float(np.median(took_s[took_s > 0]))
    excess_s = took_s - usual_s
    is_back = (took_s <= 0) & (excess_s < -max(_LEAST_STEP_S, 1.5 * usual_s))
    is_ahead = excess_s > max(_LEAST_STEP_S, 1.5 * usual_s)
    is_ahead &= (excess_s > _LONGEST_SILENCE_S) | _missed_nothing(took_s, positions_m, received_s)
    rows = np.flatnonzero(is_back | is_ahead)
    if len(rows) > _MOST_STEPS:
        return []
    steps: list[ClockStep] = []
    level_s = t_s - usual_s * np.arange(len(t_s))
    for row in rows.tolist():
        before_s = level_s[max(row + 1 - _ROWS_AROUND, 0) : row + 1]
        after_s = level_s[row + 1 : row + 1 + _ROWS_AROUND]
        lasting_s = np.median(after_s) - np.median(before_s)
        # One wrong stamp is no step.
        is_lasting = len(after_s) > 2 and abs(lasting_s - excess_s[row]) < abs(excess_s[row]) / 2
        if is_lasting and not _came_late(t_s[row : row + _MOST_LATE_ROWS], usual_s):
            last_s = float(t_s[row]) - sum(step.by_s for step in steps)
            steps.append(ClockStep(last_s, float(excess_s[row]), last_s - float(t_s[0])))
    return steps


def without_steps(t_s: Floats, steps: Sequence[ClockStep]) -> Floats:
    """Return the stamps of any stream of that clock, as if it had run on steadily."""
    for step in steps:
        is_after = t_s > step.last_s + max(step.by_s / 2, _LEAST_STEP_S)
        if step.by_s < 0:
            landing_s = step.last_s + step.by_s - _LEAST_STEP_S
            is_after[1:] |= (np.diff(t_s) < -_OUT_OF_ORDER_S) & (t_s[:-1] > landing_s)
        t_s = t_s - step.by_s * np.logical_or.accumulate(is_after)
    return t_s


def notes_on(steps: Sequence[ClockStep]) -> tuple[str, ...]:
    """Return a note on the steps that were taken out of a log's times, if there were any."""
    if not steps:
        return ()
    first = steps[0]
    often = f"{len(steps)} times, first " if len(steps) > 1 else ""
    way = "back" if first.by_s < 0 else "forward"
    return (
        f"The log's clock stepped {often}{way} by {abs(first.by_s):,.1f} s, "
        f"{first.into_log_s:.0f} s into the log. Times are given as if it had not.",
    )


def _came_late(t_s: Floats, usual_s: float) -> bool:
    """Return whether the rows after the first were only held up, so that the stamps leap back."""
    caught_up = int((t_s > t_s[0]).argmax())
    return caught_up > 1 and bool(t_s[caught_up] - t_s[caught_up - 1] > 2.5 * usual_s)


def _missed_nothing(took_s: Floats, positions_m: Floats | None, received_s: Floats | None) -> Bools:
    """Return for each interval whether there is evidence that it was of the usual length."""
    on_time = np.zeros(len(took_s), dtype=bool)
    if received_s is not None:
        waited_s = np.diff(received_s)
        on_time = np.abs(waited_s) < np.minimum(2 * np.median(waited_s), took_s / 2)
    if positions_m is None or len(took_s) < 3:
        return on_time
    with np.errstate(all="ignore"):
        moves_m = np.diff(positions_m, axis=0)
        velocities_m_s = np.pad(moves_m / took_s[:, None], [(1, 1), (0, 0)], constant_values=np.nan)
        before_m_s, after_m_s = velocities_m_s[:-2], velocities_m_s[2:]
        speed_m_s = np.linalg.norm(before_m_s + after_m_s, axis=1) / 2
        is_steady = np.linalg.norm(before_m_s - after_m_s, axis=1) < speed_m_s / 2
        moving_s = np.linalg.norm(moves_m, axis=1) / speed_m_s
        can_tell = is_steady & (speed_m_s * took_s > _LEAST_MISSED_M)
        is_usual = moving_s < np.minimum(2 * np.median(took_s), took_s / 2)
    return np.where(can_tell, is_usual, on_time)
