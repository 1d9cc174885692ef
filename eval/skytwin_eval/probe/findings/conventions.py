"""Findings from the map between the expert's answers and the policy's: axes, scale and turns."""

import math
from collections.abc import Iterator, Sequence
from itertools import permutations, product

import numpy as np

from skytwin_core.geometry.transforms import matrix_from_wxyz, wrap, wxyz_from_yaw
from skytwin_core.utils.arrays import Floats
from skytwin_eval.probe.experiments.names import MISS_DEG, Bearing
from skytwin_eval.probe.experiments.pace import StepScale
from skytwin_eval.probe.experiments.reference import Sample, angles_deg
from skytwin_eval.probe.intervals import finding, in_words, median_of, share_of
from skytwin_replay.runs.probes.result import ProbeFinding

FEWEST = 6
"""Fewer answers give no 95 % interval for a median."""
_SAME_SCALE = 1.12
"""A step within this factor of the expert's is not called wrong."""
_STEADY_SHARE = 0.25
_PARTS = {(0, 1, 2): "Its steps", (0, 1): "Its level steps", (2,): "Its climbs and descents"}
_FRAMES = {"scene": ("x", "y", "z"), "body": ("forward", "left", "up")}
_TURN_UNITS = {
    "degrees where radians are meant": math.degrees(1),
    "radians divided by 57.3, as if they had been degrees": math.radians(1),
    "half turns where radians are meant": 1 / math.pi,
    "whole turns where radians are meant": 1 / math.tau,
}


def axes(samples: Sequence[Sample], bearings: Sequence[Bearing]) -> ProbeFinding | None:
    """Return a finding if swapping or mirroring axes fits the answers that the right axes miss."""
    moving = [sample for sample in samples if sample.moves]
    gains = [float(np.linalg.norm(s.answer.move_m)) / s.length_m for s in moving]
    least = 0.2 * float(np.quantile(gains or [0.0], 0.8))
    # An answer that all but hovers has no direction to speak of.
    moves = [
        (s.expert.move_m, s.answer.move_m * (gain > least), s.expert.poses[0].yaw_rad)
        for s, gain in zip(moving, gains, strict=True)
    ]
    moves += [
        (np.append(b.to_target_m, 0), np.append(b.move_m, 0), b.pose.yaw_rad) for b in bearings
    ]
    if len(moves) < FEWEST:
        return None
    expert_m, answers_m, yaw_rad = map(np.array, zip(*moves, strict=True))
    is_right = angles_deg(expert_m, answers_m) < MISS_DEG
    best = None
    for words, changed, mapped_m in _other_axes(expert_m, yaw_rad):
        errors_deg = angles_deg(mapped_m, answers_m)
        fits, tells = errors_deg < MISS_DEG, angles_deg(mapped_m, expert_m) > 2 * MISS_DEG
        won, lost = tells & fits, tells & is_right
        if won.sum() < FEWEST or won.sum() < 0.4 * tells.sum():
            continue
        around = slice(len(moving), None)
        if (tells & ~fits)[around].sum() > max(won[around].sum(), 1):
            continue
        share = share_of(fits[won | lost])
        # In one direction only, it could as well be making for another place.
        level_m = expert_m[won] * (1, 1, 0)
        is_varied = changed == ("z",) or angles_deg(level_m[:, None], level_m).max() > 2 * MISS_DEG
        is_most = (
            fits.sum() >= 0.5 * len(fits) and (fits & ~is_right).sum() > 0.5 * (~is_right).sum()
        )
        rank = round(float(np.minimum(errors_deg, MISS_DEG).mean()), 1), len(changed)
        if share.interval[0] > 0.6 and is_varied and is_most and (best is None or rank < best[0]):
            best = rank, words, share_of(fits[tells])
    if best is None:
        return None
    _, words, share = best
    return finding(
        "axes",
        f"Its axes are not the interface's: {words}. That fits {in_words(share, '%')} of the "
        f"{share.n} answers that can tell the two apart.",
        "Check the frame and the order of the actions in its training data, and in the code "
        "between the model and the interface.",
        "share of answers that the other axes fit",
        share,
    )


def step_scale(samples: Sequence[Sample]) -> StepScale | None:
    """Return the steady factor that fits all the axes, or the level or upright ones, if not 1."""
    found = []
    for part in map(list, _PARTS):
        pairs = [
            (s.expert.move_m[part], s.answer.move_m[part])
            for s in samples
            if s.moves and np.linalg.norm(s.expert.move_m[part]) > 0.5 * s.length_m
        ]
        right = [pair for pair in pairs if angles_deg(*pair) < 1.5 * MISS_DEG]
        if len(right) < max(FEWEST, len(pairs) / 2):
            continue
        expert_m, answers_m = map(np.array, zip(*right, strict=True))
        gains = np.sum(expert_m * answers_m, axis=1) / np.sum(expert_m**2, axis=1)
        gain = median_of(gains)
        same = _SAME_SCALE if len(part) == 3 else _SAME_SCALE**2
        is_off = gain.interval[1] < 1 / same or gain.interval[0] > same
        is_off &= gain.interval[1] < 2 * gain.interval[0]
        # A waypoint far ahead, or a speed that depends on the distance, is no wrong factor.
        is_steady = np.median(np.abs(gains / gain.value - 1)) < _STEADY_SHARE
        found.append((tuple(part), gain, is_off and is_steady and _explains(gains, gain.value)))
    # Where the level and the upright steps disagree, it is not one factor on all the axes.
    if len(found) == 3 and not all(is_off for *_, is_off in found[1:]):
        found = (
            found[1:] if abs(math.log(found[1][1].value / found[2][1].value)) > 0.2 else found[:1]
        )
    return next((StepScale(part, gain) for part, gain, is_off in found if is_off), None)


def action_scale(scale: StepScale) -> ProbeFinding:
    """Return the finding that its steps are of the wrong length."""
    gain = scale.gain
    return finding(
        "action_scale",
        f"{_PARTS[scale.axes]} go the right way, and are {in_words(gain)} times as long as the "
        f"expert's, over {gain.n} answers.",
        "Check that its actions are scaled back with the statistics that it was trained with, and "
        f"that a step lasts as long. Multiplying by {1 / gain.value:.3g} would test that.",
        "length of a step over the expert's",
        gain,
    )


def turn_units(samples: Sequence[Sample], step_gain: float) -> ProbeFinding | None:
    """Return a finding if its turns, or its headings, are in another unit or sense."""
    if found := _heading_units([sample for sample in samples if sample.answer.heading is not None]):
        return found
    gains = np.array([s.answer.turn_rad / s.expert.turn_rad for s in samples if s.turns])
    if len(gains) < FEWEST:
        return None
    gain = median_of(gains)
    size = abs(gain.value)
    if gain.interval[0] * gain.interval[1] <= 0 or size < math.radians(1) / 2:
        return None

    def is_near(factor: float, within: float) -> bool:
        return any(1 / within < size / factor / scale < within for scale in (1.0, step_gain))

    unit = next((words for words, factor in _TURN_UNITS.items() if is_near(factor, 1.35)), None)
    is_scaled = not is_near(1.0, 2.5)
    # A policy that turns to its heading at once has a large gain too, but not a steady one.
    is_steady = np.median(np.abs(gains / gain.value - 1)) < 0.3 or is_near(math.degrees(1), 1.6)
    if not ((gain.value < 0 or is_scaled) and is_steady):
        return None
    faults = ["the wrong sense"] if gain.value < 0 else []
    faults += [unit or "another unit"] if is_scaled else []
    return finding(
        "turn_units",
        f"Its turns are {in_words(gain, digits=2 if size > 0.1 else 4)} times the expert's, over "
        f"{gain.n} answers. That means {', and '.join(faults)}.",
        "Check the unit and the sense of the angle in its actions against the interface's, in "
        "docs/reference/frames.md.",
        "turn over the expert's",
        gain,
    )


def _heading_units(samples: Sequence[Sample]) -> ProbeFinding | None:
    """Return a finding if the headings of a policy that gives waypoints fit another convention."""
    given = np.array([sample.answer.heading for sample in samples], float)
    expert_rad = np.array([sample.expert.poses[-1].yaw_rad for sample in samples])
    readings_rad = {
        "in degrees": np.radians(given),
        "clockwise": -given,
        "in degrees, and clockwise": -np.radians(given),
        "compass bearings": math.pi / 2 - given,
        "compass bearings in degrees": math.pi / 2 - np.radians(given),
    }
    is_right = np.abs(wrap(given - expert_rad)) < math.radians(MISS_DEG)
    for words, yaw_rad in readings_rad.items():
        fits = np.abs(wrap(yaw_rad - expert_rad)) < math.radians(MISS_DEG / 2)
        is_varied = fits.any() and abs(np.exp(1j * expert_rad[fits]).mean()) < 0.98
        if (fits & ~is_right).sum() >= max(FEWEST, len(fits) / 2) and is_varied:
            share = share_of(fits)
            return finding(
                "turn_units",
                f"Its headings are {words}. Read so, {in_words(share, '%')} of {share.n} are "
                f"within {MISS_DEG / 2:g}° of the expert's.",
                "Give a waypoint's heading in radians, counter-clockwise from +x.",
                "share of headings that the other convention fits",
                share,
            )
    return None


def _explains(gains: Floats, gain: float) -> bool:
    """Return whether one factor takes away most of the error that the gains show."""
    return bool(np.median(np.abs(gains - gain)) < 0.6 * np.median(np.abs(gains - 1)))


def _other_axes(expert_m: Floats, yaw_rad: Floats) -> Iterator[tuple[str, tuple[str, ...], Floats]]:
    """Yield each wrong set of axes: in words, the axes that it changes, and the moves in it."""
    rotations = matrix_from_wxyz(wxyz_from_yaw(yaw_rad))

    def in_scene(moves_m: Floats) -> Floats:
        return np.asarray(np.einsum("nij,nj->ni", rotations, moves_m))

    body_m = np.einsum("nji,nj->ni", rotations, expert_m)
    for order, signs in product(permutations(range(3)), product((1, -1), repeat=3)):
        changed = [axis for axis in range(3) if (order[axis], signs[axis]) != (axis, 1)]
        for frame, names in _FRAMES.items() if changed else ():
            words = ", and ".join(
                f"its {names[axis]} is the expert's {'-' * (signs[axis] < 0)}{names[order[axis]]}"
                for axis in changed
            )
            mapped_m = (expert_m if frame == "scene" else body_m)[:, order] * signs
            moves_m = mapped_m if frame == "scene" else in_scene(mapped_m)
            yield words, tuple(names[axis] for axis in changed), moves_m
    yield "it answers in the body's frame, which is read as the scene's", ("x", "y"), body_m
    yield (
        "it answers in the scene's frame, which is read as the body's",
        ("x", "y"),
        in_scene(expert_m),
    )
