"""Recomputing each number in a route's diagnosis from its tracks, without the code under test.

Every phrase that holds a number has a check here. A number that no check claims is an error.
"""

import math
import re

import numpy as np

from tests.support.flights.tracks import (
    SPAN,
    STEP,
    Tracks,
    along,
    complex_of,
    nearest_on,
)

NUMBER = r"(-?\d+(?:\.\d+)?)"
CHECKS = []


def phrase(pattern):
    """A check gets the pattern's groups, and yields (said, true, allowed difference) for each."""

    def listed(check):
        CHECKS.append((re.compile(pattern, re.IGNORECASE), check))
        return check

    return listed


@phrase(rf"{NUMBER} m off the route at {STEP}")
def _off_route(tracks, gap, step):
    yield gap, tracks.off_route[int(step)], 0.06


@phrase(rf"{NUMBER} m off the route at contact")
def _off_route_at_contact(tracks, gap):
    before, after = tracks.off_route[-2:]
    yield gap, (before + after) / 2, abs(after - before) / 2 + 0.06


@phrase(rf"(?:never more than|though once) {NUMBER} m off")
def _worst(tracks, gap):
    yield gap, tracks.off_route.max(), 0.06


@phrase(rf"(?:never more than|within) {NUMBER} m (?:from|of) its start")
def _reach(tracks, reach):
    yield reach, np.linalg.norm(tracks.flown - tracks.flown[0], axis=1).max(), 0.06


@phrase(rf"the route is {NUMBER} m long")
def _route_length(tracks, length):
    yield length, along(tracks.planned)[-1], 0.51


@phrase(
    rf"(?:nearest,? at {STEP},(?: was)? {NUMBER} m from|passed {NUMBER} m from [a-z ]+? at {STEP})"
)
def _nearest(tracks, step, gap, other_gap, other_step):
    step, gap = (step, gap) if gap is not None else (other_step, other_gap)
    yield gap, tracks.gaps.min(), 0.3
    yield gap, tracks.gaps[int(step)], 0.3


@phrase(rf"began {NUMBER} m from [a-z ]+? and (?:ended|was) {NUMBER} m from it")
def _flew_off(tracks, began, ended):
    yield began, tracks.gaps[0], 0.3
    yield ended, tracks.gaps[-1], 0.3


@phrase(rf"{NUMBER} m too (high|low) and {NUMBER} m to the side of the goal")
def _ended_off_height(tracks, up, way, across):
    yield up * (1 if way == "high" else -1), (tracks.flown - tracks.planned[-1])[-1, 2], 0.06
    yield across, tracks.gaps[-1], 0.06


@phrase(rf"other passes, but ended {NUMBER} m too (high|low)")
def _last_climb(tracks, up, way):
    yield up * (1 if way == "high" else -1), (tracks.flown - tracks.planned[-1])[-1, 2], 0.06


@phrase(
    rf"^(Circled|Swept|Came down|Stopped by)[a-z' ]*?(?:\({NUMBER}, {NUMBER}\))?, {NUMBER} m from"
)
def _elsewhere(tracks, deed, x, y, apart):
    spot = complex(x, y) if x is not None else complex(*tracks.diagnosis.place_m[:2])
    yield apart, abs(spot - tracks.target), 1.5 if x is not None else 30
    if (
        deed == "Circled"
        and tracks.kind in ("orbit-h", "orbit-r")
        and re.search(SPAN, tracks.main_line)
    ):
        yield apart, abs(tracks.centre - tracks.target), 2 + 0.04 * apart
    if deed.startswith(("Came", "Stopped")) and tracks.has_goal:
        yield apart, tracks.gaps[-1], 0.06


@phrase(rf"the spot \({NUMBER}, {NUMBER}\)")
def _spot(tracks, x, y):
    """It flew over the spot, or round it."""
    gaps = np.abs(complex_of(tracks.flown) - complex(x, y))
    yield (
        0,
        gaps.min(),
        0.75 if tracks.has_goal else np.abs(complex_of(tracks.main) - tracks.target).max() * 2.5,
    )


@phrase(rf"{NUMBER} m from its right place")
def _shifted(tracks, shift):
    """Some shift of that size lays the flown part on the planned one."""
    flown = tracks.flown[len(tracks.flown) // 4 :] if tracks.has_goal else tracks.on_main
    some = complex_of(flown[:: len(flown) // 12 + 1])
    tried = (some - shift * np.exp(1j * np.radians(np.arange(0, 360, 1.5)))[:, None]).ravel()
    misses = nearest_on(tracks.main[::3, :2], np.column_stack([tried.real, tried.imag]))[0]
    yield 0, np.median(misses.reshape(-1, len(some)), axis=1).min(), 1.5


@phrase(rf"{NUMBER} m from the (?:goal|start|final point)")
def _end_gap(tracks, gap):
    yield gap, math.dist(tracks.flown[-1], tracks.planned[-1]), 0.06


@phrase(rf"{NUMBER}° of (?:the lap|it|a {NUMBER}° (?:lap|spiral))")
def _degrees(tracks, degrees, planned):
    if planned is not None:
        turns = np.unwrap(np.angle(complex_of(tracks.main) - tracks.target))
        yield planned, abs(np.degrees(turns[-1] - turns[0])), 10
    if tracks.centre is not None:
        turns = np.unwrap(np.angle(complex_of(tracks.on_main) - tracks.centre))
        yield (
            degrees,
            abs(np.degrees(turns[-1] - turns[0])),
            2 if tracks.centre == tracks.target else 25,
        )


@phrase(rf"{NUMBER} m of the {NUMBER} m (?:road|sweep)")
def _metres(tracks, flown, length):
    yield length, along(tracks.main)[-1], 0.51
    if tracks.is_at_target:
        rows = nearest_on(tracks.main[:, :2], tracks.on_main[[0, -1], :2])[1]
        first, last = np.interp(rows, np.arange(len(tracks.main)), along(tracks.main))
        yield flown, last - first, 2.5


@phrase(rf"up to {NUMBER} m to the side")
def _to_the_side(tracks, aside):
    yield aside, nearest_on(tracks.main[:, :2], tracks.on_main[:, :2])[0].max(), 1.0


@phrase(rf"off its height: {NUMBER} m too (high|low) at {STEP}")
def _height_at(tracks, up, way, step):
    if tracks.kind != "spiral-down":
        yield (
            up * (1 if way == "high" else -1),
            tracks.flown[int(step), 2] - tracks.main[0, 2],
            0.06,
        )


def _at_the_same_angle(tracks, values):
    """A loop's planned values where the flight had gone as far round."""
    centre = tracks.target if tracks.centre is None else tracks.centre
    flown, planned = (
        np.unwrap(np.angle(complex_of(line) - middle))
        for line, middle in ((tracks.on_main, centre), (tracks.main, tracks.target))
    )
    return np.interp(np.abs(flown - flown[0]), np.abs(planned - planned[0]), values)


@phrase(rf"{NUMBER} m too (high|low)")
def _level(tracks, up, way):
    planned, allowed = tracks.main[0, 2], 0.06 + np.ptp(tracks.main[:, 2])
    if tracks.kind == "spiral-down":
        planned, allowed = (
            _at_the_same_angle(tracks, tracks.main[:, 2]),
            1 if tracks.is_at_target else 20,
        )
    yield up * (1 if way == "high" else -1), np.median(tracks.on_main[:, 2] - planned), allowed


@phrase(rf"at {NUMBER} times its radius")
def _radius(tracks, times):
    if tracks.kind in ("orbit-h", "orbit-r"):
        planned = np.abs(complex_of(tracks.main) - tracks.target).mean()
        sizes = [
            np.median(np.abs(complex_of(tracks.on_main) - c)) / planned
            for c in (tracks.centre, tracks.target)
        ]
        yield times, min(sizes, key=lambda size: abs(size - times)), 0.1 * times


@phrase(rf"(climbed|sank|came down) {NUMBER} m {SPAN}")
def _climb(tracks, way, rise, first, last):
    up = tracks.flown[int(last), 2] - tracks.flown[int(first), 2]
    yield rise * (1 if way.lower() == "climbed" else -1), up, 0.51


@phrase(
    rf"(?:{STEP},(?: and was then)?|already) {NUMBER} m (above|below) the reference(?: at {STEP})?"
)
def _beside_reference(tracks, step, up, way, later_step):
    z = tracks.flown[int(later_step if step is None else step), 2]
    yield up * (1 if way == "above" else -1), z - tracks.planned[tracks.stage.last, 2], 0.06


@phrase(rf"moved {NUMBER} m meanwhile, {SPAN}")
def _moved(tracks, moved, first, last):
    yield moved, math.dist(tracks.flown[int(first)], tracks.flown[int(last)]), 0.06


@phrase(rf"a leg of {NUMBER} m {SPAN}")
def _leg(tracks, length, first, last):
    yield length, math.dist(tracks.flown[int(first), :2], tracks.flown[int(last), :2]), 0.51


@phrase(rf"hovered {SPAN}")
def _hovered(tracks, first, last):
    stay = tracks.flown[int(first) : int(last) + 1]
    yield 0, np.linalg.norm(stay - stay.mean(0), axis=1).max(), 7.5


@phrase(rf"at {NUMBER} times the reference's pace")
def _pace(tracks, pace):
    paces = tracks.reached_row() / (len(tracks.flown) - 1)
    if tracks.kind != "spiral-down" or tracks.off_route[-1] <= 3:  # Else a lap may be mistaken.
        yield pace, paces[np.abs(paces - pace).argmin()], 0.04


@phrase(rf"took {NUMBER} steps for the first {NUMBER} m of the route, where .* takes {NUMBER}")
def _late(tracks, steps, first, due):
    lengths = along(tracks.planned)
    yield due, np.argmax(lengths >= first), 0
    near = tracks.planned[: np.argmax(lengths >= 3 * first) + 1]
    reached = np.interp(
        nearest_on(near, tracks.flown[[int(steps)]])[1], np.arange(len(lengths)), lengths
    )
    yield first, reached[0], 3


@phrase(rf"but that takes {NUMBER} steps")
def _steps_needed(tracks, steps):
    yield steps, len(tracks.planned) - 1, 0


@phrase(rf"every move were {NUMBER}(?: % too (short|long)|° too far (left|right))")
def _bias(tracks, size, length, side):
    count = min(len(tracks.flown), len(tracks.planned))
    flown, planned = (complex_of(line[:count] - line[0]) for line in (tracks.flown, tracks.planned))
    ratio = np.vdot(planned, flown) / np.vdot(planned, planned)
    if length:
        yield size * (1 if length == "long" else -1), 100 * (abs(ratio) - 1), 4
    else:
        yield size * (1 if side == "left" else -1), np.degrees(np.angle(ratio)), 1.5


@phrase(rf"from {STEP} faced {NUMBER}° off its heading for {NUMBER} m")
def _heading(tracks, _step, degrees, length):
    """By the reference's pose at the same step, which suits flights that keep its time."""
    count = min(len(tracks.flown), len(tracks.planned))
    errors = np.degrees(
        np.abs(np.angle(np.exp(1j * (tracks.yaw[:count] - tracks.route.yaw_rad[:count]))))
    )
    moves = np.diff(along(tracks.planned[:count]), prepend=0)
    if np.linalg.norm(tracks.flown[:count] - tracks.planned[:count], axis=1).max() < 3:
        yield degrees, np.median(errors[(errors > 20) & (moves > 0)]), 5
        yield length, moves[errors > 20].sum(), 3 + 0.1 * length


@phrase(rf"(?:steps ran out|on its way at) {STEP}")
def _last_step(tracks, step):
    yield step, len(tracks.flown) - 1, 0


@phrase(STEP)
def _any_step(tracks, step):
    yield step, min(step, len(tracks.flown) - 1), 0


def false_numbers(episode, diagnosis):
    """Each number in a verdict, its findings and its story that the tracks do not bear out."""
    tracks = Tracks(episode, diagnosis)
    texts = [(None, diagnosis.summary)] if diagnosis.cause != "collision" else []
    texts += [
        (None, f.text)
        for f in diagnosis.findings
        if f.kind not in ("official_misleads", "near_miss", "through_splats")
    ]
    for stage, text in [*texts, *zip(tracks.route.stages, diagnosis.story, strict=True)]:
        tracks.stage, claimed = stage, set()
        for pattern, check in CHECKS:
            for match in pattern.finditer(text):
                places = {
                    match.start(k + 1)
                    for k, group in enumerate(match.groups())
                    if group and group[-1].isdigit()
                }
                if places <= claimed:
                    continue
                claimed |= places
                groups = [float(g) if g and g[-1].isdigit() else g for g in match.groups()]
                for said, true, allowed in check(tracks, *groups):
                    if not abs(said - true) <= allowed:
                        yield f"{check.__name__}: {said:g} for {true:.2f} in: {text}"
        for match in re.finditer(NUMBER, text):
            if match.start() not in claimed:
                yield f"no check for {match.group()} in: {text}"
