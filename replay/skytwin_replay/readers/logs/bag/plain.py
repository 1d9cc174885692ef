"""The aircraft in a bag of plain poses, whatever published them."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from skytwin_core.geometry.polyline import interpolate
from skytwin_replay.readers.logs.bag.aircraft import (
    BagAircraft,
    label_of,
    share_out,
    without_numbers,
)
from skytwin_replay.readers.logs.bag.topics import StampedPoses, Topic
from skytwin_replay.readers.logs.log import Log

_TRUE = re.compile(r"truth|(^|[/_])(gt|true|mocap|vicon|optitrack)($|[/_])", re.IGNORECASE)
_COMMANDED = re.compile(r"setpoint|target|goal|command|cmd|desired|reference", re.IGNORECASE)
_PART_OF_ONE = re.compile(
    r"cam|imu|lidar|gps|gnss|gimbal|marker|tag|[eu]kf|[lv]io|slam|filter|odom|vision|local|global",
    re.IGNORECASE,
)
"""The name of a sensor or of an estimator, of which one aircraft may have several."""
_APART_M = 0.3


def aircraft_in(
    source: str, poses: Sequence[StampedPoses], topics: Mapping[str, Topic], names: Collection[str]
) -> Iterator[BagAircraft]:
    """Yield each aircraft. The truth and the setpoints are known by their names.

    Of an aircraft's other poses, those with the most messages are its estimate.
    """
    poses = sorted(poses, key=lambda each: -len(each.received_s))
    flown = [each for each in poses if not _COMMANDED.search(each.name)]
    flown.sort(key=lambda each: bool(_TRUE.search(each.name)))
    if not flown:
        return
    fleet = next(filter(None, (_fleet(each, flown) for each in flown)), {"": flown[0].name})
    for space, own in sorted(share_out(fleet, {*names, *(each.name for each in poses)}).items()):
        tracked = [each for each in flown if each.name in own]
        truths = [each for each in tracked if _TRUE.search(each.name)]
        others = [each for each in tracked if each not in truths]
        asked = [each for each in poses if each.name in own and each not in flown]
        clock = tracked[0].clock()
        true, commanded = (found[0].track(clock) if found else None for found in (truths, asked))
        log = Log(source, label_of(space), true=true, commanded=commanded)
        aircraft = BagAircraft(log, clock, own, topics)
        if others:
            log = aircraft.with_estimate(others[0].track(clock))
        if len(others) > 1:
            note = (
                f"Of the bag's {len(others)} pose topics, {others[0].name} is taken for the drone."
            )
            log = replace(log, notes=(note,))
        yield replace(aircraft, log=log)


def _fleet(one: StampedPoses, poses: Sequence[StampedPoses]) -> dict[str, str]:
    """Return the like topics of several aircraft, by the part of their names that differs."""
    fleet: dict[str, str] = {}
    parts = one.name.split("/")
    for other in poses:
        theirs = other.name.split("/")
        differing = {(a, b) for a, b in zip(parts, theirs, strict=False) if a != b}
        if len(theirs) != len(parts) or len(differing) != 1:
            continue
        ((own, its),) = differing
        if _PART_OF_ONE.search(f"{own} {its}") or bool(_TRUE.search(own)) != bool(
            _TRUE.search(its)
        ):
            continue
        is_namespace = own in parts[:-1]
        if without_numbers(own) == without_numbers(its) or (
            is_namespace and _are_apart(one, other)
        ):
            fleet |= {own: one.name, its: other.name}
    return fleet


def _are_apart(one: StampedPoses, other: StampedPoses) -> bool:
    theirs_m = interpolate(one.received_s, other.received_s, other.positions_m)
    return bool(np.mean(np.linalg.norm(one.positions_m - theirs_m, axis=1) > _APART_M) > 0.5)
