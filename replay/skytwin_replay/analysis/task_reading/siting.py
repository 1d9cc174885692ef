"""Where a flight flew its main stage: at the target, or moved sideways, or at another size."""

import math
from collections.abc import Iterator

import numpy as np

from skytwin_core.geometry.polyline import Points, distances_to_m
from skytwin_core.utils.arrays import Floats
from skytwin_core.utils.jit import jit
from skytwin_replay.analysis.task_reading.main_stage import (
    AT_TARGET,
    MainPass,
    StagePlacement,
    find_pass,
)
from skytwin_replay.analysis.task_reading.motion.manoeuvre import Manoeuvre
from skytwin_replay.analysis.task_reading.motion.motion import Motion
from skytwin_replay.analysis.task_reading.motion.samples import FlightSamples
from skytwin_replay.analysis.task_reading.plan import TaskPlan

ELSEWHERE = 1.4
"""In tolerances. A manoeuvre that is centred further than this from the target is not at it."""

_SCALES = (0.2, 5.0)
_ROUNDS = 4


def was_reached(plan: TaskPlan, main: MainPass) -> bool:
    """Whether the flight took up the main stage, and did not merely cross its corridor."""
    share, tolerance_m = abs(main.share), plan.tolerance_m
    if share >= (0.6 if plan.shape == "loop" else 0.3) or (
        share >= 0.2 and main.misfit_m <= tolerance_m
    ):
        return True
    span = slice(main.arrived, main.left + 1)
    is_level = np.abs(main.up_m[span]) <= 3 * tolerance_m
    return bool((is_level & (np.abs(main.misses_m[span]) <= plan.near_m)).any())


def displaced_pass(plan: TaskPlan, motion: Motion, at_target: MainPass | None) -> MainPass | None:
    """Return the main stage as flown at another site, if it has the planned shape there."""
    samples, tolerance_m = motion.samples, plan.tolerance_m
    if at_target and began_right(plan, samples, at_target):
        return None
    found_the_end = math.dist(samples.positions_m[-1], plan.route.positions_m[-1]) <= tolerance_m
    if found_the_end and plan.shape != "loop" and not plan.goes_home:
        return None
    best = None
    for site in _guesses(plan, motion) if len(motion.strides) > 3 else ():
        first = at_target if site is AT_TARGET else find_pass(plan, samples, site)
        found = first and _refined(plan, samples, first)
        if found and _fits(plan, found) and (best is None or _merit(found) > _merit(best)):
            best = found
            if best.misfit_m <= tolerance_m / 3:
                break
    return (
        best if best and (at_target is None or _is_better(plan, samples, best, at_target)) else None
    )


def _is_better(
    plan: TaskPlan, samples: FlightSamples, displaced: MainPass, at_target: MainPass
) -> bool:
    """Whether a displaced pass explains the flight clearly better than the one at the target."""
    before_m = samples.positions_m[: displaced.arrived + 1]
    came_first = distances_to_m(before_m, plan.line_m[0]).min() <= plan.tolerance_m / 2
    if plan.has_way_in and came_first and abs(displaced.site.shift_m) > 8 * plan.tolerance_m:
        return False  # It went to the right place first, and left it.
    if plan.shape != "loop":
        # Until its end shows, a straight line that is moved along itself is the same line.
        aside_m = np.abs(at_target.misses_m[displaced.span]).max()
        is_along = abs(displaced.site.shift_m) > 2 * aside_m + plan.tolerance_m
        if aside_m < 1.2 * plan.tolerance_m or (is_along and displaced.share < 0.8):
            return False
    return _merit(displaced) > 1.3 * _merit(at_target)


def began_right(plan: TaskPlan, samples: FlightSamples, main: MainPass) -> bool:
    """Whether a flight kept close to the main stage for long enough to show that it meant it."""
    close_m = plan.tolerance_m / 3
    if main.misfit_m <= close_m and (main.stays or abs(main.share) >= 0.5):
        return True
    entry_m = complex(*plan.line_m[0, :2])
    if plan.shape != "loop" or abs(samples.points_m[main.entered] - entry_m) > plan.tolerance_m:
        return False
    gone_m = np.abs(main.shares[main.span] - main.shares[main.entered]) * plan.length_m
    early_m = np.abs(main.misses_m[main.span][gone_m <= 5 * plan.tolerance_m])
    return bool(gone_m[-1] >= 5 * plan.tolerance_m and early_m.mean() <= 0.7 * close_m)


def untidy_lap(plan: TaskPlan, motion: Motion) -> Manoeuvre | None:
    """Return the longest lap of about the planned size, whatever its shape and its centre."""
    laps = [each for each in motion.moves if _could_be_meant(plan, motion.samples, each)]
    return max(laps, key=lambda lap: abs(lap.swept_rad), default=None)


def replaces(plan: TaskPlan, samples: FlightSamples, lap: Manoeuvre, main: MainPass) -> bool:
    """Whether a whole lap was flown from the first, and only happened to cross the right one."""
    entry_m, before_m = plan.line_m[0], samples.positions_m[: main.left + 1]
    missed_entry = distances_to_m(before_m, entry_m).min() > 2 * plan.tolerance_m
    return bool(missed_entry and abs(lap.swept_rad) >= 0.8 * math.tau and lap.first <= main.left)


def _could_be_meant(plan: TaskPlan, samples: FlightSamples, lap: Manoeuvre) -> bool:
    """Whether a manoeuvre is nearly a whole lap, or a third of one at about the planned height."""
    turns, z_m = abs(lap.swept_rad) / math.tau, samples.z_m[lap.first : lap.last + 1]
    if turns < 1 / 3 or not 0.4 <= lap.radius_m / plan.radius_m <= 2.5:
        return False
    return turns >= 0.8 or np.abs(z_m - plan.line_m[0, 2]).min() <= 3 * plan.tolerance_m


def closed_loop(plan: TaskPlan, samples: FlightSamples) -> Manoeuvre | None:
    """Return the roundest stretch that ends where it began, such as a lap of another building."""
    every = len(samples.t_s) // 120 + 1
    points_m, z_m = samples.points_m[::every] - samples.points_m[0], samples.z_m[::every]
    legs_m = np.abs(np.diff(points_m, prepend=0))
    along_m = legs_m.cumsum()
    swept_m2 = np.append(0, (points_m[:-1].conj() * points_m[1:]).imag.cumsum()) / 2
    lengths_m = np.maximum(along_m - along_m[:, None], 1e-9)
    areas_m2 = swept_m2 - swept_m2[:, None] + (points_m.conj() * points_m[:, None]).imag / 2
    closes = np.abs(points_m - points_m[:, None]) <= 0.1 * lengths_m
    is_low = z_m <= plan.line_m[0, 2] + 5 * plan.tolerance_m
    closes &= is_low & is_low[:, None] & (lengths_m > plan.length_m / 3)
    roundness = closes * 2 * math.tau * np.abs(areas_m2) / lengths_m**2
    first, last = divmod(int(roundness.argmax()), len(points_m))
    if roundness[first, last] < 0.5:
        return None
    span = slice(first + 1, last + 1)
    centre_m = complex(np.average(points_m[span], weights=legs_m[span]) + samples.points_m[0])
    radius_m = lengths_m[first, last] / math.tau
    swept_rad = math.tau * np.sign(areas_m2[first, last])
    return Manoeuvre("lap", first * every, last * every, centre_m, radius_m, swept_rad)


def _guesses(plan: TaskPlan, motion: Motion) -> Iterator[StagePlacement]:
    """Yield sites from the flight's laps, and from where it was as the main stage should begin."""
    samples = motion.samples
    if plan.shape != "loop" and not plan.has_way_in:
        yield StagePlacement(samples.points_m[-1] - complex(*plan.route.positions_m[-1, :2]))
        yield StagePlacement(samples.points_m[0] - complex(*plan.route.positions_m[0, :2]))
        return
    laps = [each for each in motion.moves if each.kind == "lap"] if plan.shape == "loop" else []
    if lap := max(laps, key=lambda each: abs(each.swept_rad) * each.radius_m, default=None):
        yield StagePlacement(lap.centre_m - plan.centre_m, lap.radius_m / plan.radius_m)
    entry_m = plan.route.positions_m[plan.first]
    (levelled,) = (np.abs(samples.z_m - entry_m[2]) <= plan.tolerance_m / 3).nonzero()
    on_time = min(int(samples.steps.searchsorted(plan.first)), samples.last)
    spoke_m, tried_m = complex(*entry_m[:2]) - plan.centre_m, math.inf
    for point_m in samples.points_m[[on_time, *levelled[:1]]].tolist():
        if abs(point_m - tried_m) > plan.tolerance_m:
            yield StagePlacement(point_m - plan.centre_m - spoke_m)
            if plan.shape == "loop":
                scale = abs(point_m - plan.centre_m) / max(abs(spoke_m), 1e-9)
                yield StagePlacement(scale=min(max(scale, _SCALES[0]), _SCALES[1]))
        tried_m = point_m
    yield AT_TARGET


def _refined(plan: TaskPlan, samples: FlightSamples, main: MainPass) -> MainPass:
    """Move the site by least squares, for as long as the flight then fits it clearly better."""
    for _ in range(_ROUNDS):
        if abs(main.share) * plan.length_m < _enough_m(plan) / 2:
            break
        site = _better_site(plan, main)
        if abs(site.shift_m - main.site.shift_m) + abs(site.scale - main.site.scale) * 20 < 0.1:
            break
        found = find_pass(plan, samples, site)
        if found is None or _merit(found) <= _merit(main):
            break
        main, was_worth_it = found, _merit(found) > 1.15 * _merit(main)
        if not was_worth_it:
            break
    return main


def _better_site(plan: TaskPlan, main: MainPass) -> StagePlacement:
    site, is_loop = main.site, plan.shape == "loop"
    per_m = 1 / plan.radius_m if is_loop else 0.0  # Only a loop has a size.
    spokes_m = main.feet_m[main.span] - plan.centre_m - site.shift_m
    normal, pulls = _normal_equations(spokes_m, main.misses_m[main.span], per_m / site.scale)
    # A straight line says nothing of a shift along itself, so a line is damped more.
    x_m, y_m, grown_m = np.linalg.solve(normal + np.eye(3) * (1e-4 if is_loop else 1e-2), pulls)
    scale = min(max(site.scale + grown_m * per_m, _SCALES[0]), _SCALES[1])
    return StagePlacement(site.shift_m + complex(x_m, y_m), float(scale))


@jit()
def _normal_equations(spokes_m: Points, misses_m: Points, per_m: float) -> tuple[Floats, Floats]:
    """Set up the least squares for a shift and a growth, with each metre of the stage alike.

    Only a miss across the stage tells where the site is. One along it is a change of pace.
    """
    normal, pulls, total_m = np.zeros((3, 3)), np.zeros(3), 1e-9
    for i in range(1, len(spokes_m)):
        leg_m = spokes_m[i] - spokes_m[i - 1]
        across = 1j * leg_m / max(abs(leg_m), 1e-9)
        slopes = (across.real, across.imag, (spokes_m[i] * across.conjugate()).real * per_m)
        total_m += abs(leg_m)
        for j in range(3):
            pulls[j] += abs(leg_m) * slopes[j] * (misses_m[i] * across.conjugate()).real
            for k in range(3):
                normal[j, k] += abs(leg_m) * slopes[j] * slopes[k]
    return normal / total_m, pulls / total_m


def _merit(main: MainPass) -> float:
    return min(abs(main.share), 1.0) / (0.5 + main.misfit_m)


def _enough_m(plan: TaskPlan) -> float:
    return min(0.3 * plan.length_m, 20 * plan.tolerance_m)


def _fits(plan: TaskPlan, main: MainPass) -> bool:
    """Whether the site is plainly off, and enough of the stage was flown there, closely."""
    tolerance_m, share = plan.tolerance_m, abs(main.share)
    grown_m = abs(main.site.scale - 1) * plan.radius_m
    if abs(main.site.shift_m) < ELSEWHERE * tolerance_m and grown_m < tolerance_m:
        return False
    offset_m = math.hypot(abs(main.site.shift_m), grown_m)
    # Any straight stretch fits a straight road somewhere, so a line must be flown from its start.
    missed_m = main.shares[main.entered] * plan.length_m
    from_its_start = plan.shape == "loop" or missed_m <= 2 * tolerance_m
    from_its_start |= not plan.has_way_in and missed_m <= 0.2 * plan.length_m
    slack_m = (
        tolerance_m / 3 + (0.01 if plan.shape == "line" and plan.has_way_in else 0.04) * offset_m
    )
    return bool(
        main.misfit_m <= min(0.25 * offset_m, slack_m, tolerance_m)
        and share * plan.length_m >= _enough_m(plan)
        and from_its_start
        and (share >= 0.8 or (main.stays and (plan.has_way_in or plan.shape == "loop")))
    )
