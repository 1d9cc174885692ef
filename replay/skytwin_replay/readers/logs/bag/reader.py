"""The bags of ROS 1 and ROS 2: a log for each aircraft that their topics describe."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np

from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.readers.logs import clocks
from skytwin_replay.readers.logs.bag import mavros, plain, psdk, px4_msgs, transforms
from skytwin_replay.readers.logs.bag.aircraft import FIX, BagAircraft
from skytwin_replay.readers.logs.bag.files import PICTURES, RawBag, RawTopic
from skytwin_replay.readers.logs.bag.message_types import Decoder
from skytwin_replay.readers.logs.bag.pictures import frames_of
from skytwin_replay.readers.logs.bag.storage import gather, is_bag
from skytwin_replay.readers.logs.bag.topics import POSES, StampedPoses, Topic
from skytwin_replay.readers.logs.log import CUT_OFF, DAMAGED, Log, LogFormat

_KINDS = {*POSES, FIX, *PICTURES, *px4_msgs.KINDS, *mavros.KINDS, *psdk.KINDS}
_MOST_LISTED = 12
_PASS_MSGS = "Pass --msgs with the folder of `.msg` files of the version that recorded it."


def read_bag(files: Sequence[Path]) -> list[Log]:
    """Return a log for each aircraft in a bag.

    The files are the parts of one recording, and then any `.msg` files that define its types.
    """
    parts = [files[0], *(file for file in files[1:] if file.suffix != ".msg")]
    decoder = Decoder(parts[0], files[len(parts) :])
    bag = RawBag(parts[0], _KINDS.__contains__)
    whole = sum(gather(path, bag) for path in parts) == len(parts)
    raw, topics = bag.topics, _decoded(bag.topics, decoder)
    try:
        fleet = _aircraft(raw, topics, lambda: _from_tf(parts, raw, decoder))
        logs = [_log_of(aircraft, raw, decoder, parts[0]) for aircraft in fleet]
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        # These messages are laid out as the bag itself says.
        raise SkyTwinError(
            f"{files[0]}: a message lacks a usual field, or gives it another type ({error}). "
            "Were its definitions modified?"
        ) from error
    if not logs:
        raise SkyTwinError(f"{files[0]}: {_why_none(raw, topics, whole)}")
    lost = any(len(topic.messages) < len(raw[name].contents) for name, topic in topics.items())
    damage = CUT_OFF if not whole else DAMAGED if lost else None
    return [replace(log, damage=damage) for log in logs]


def _decoded(raw: Mapping[str, RawTopic], decoder: Decoder) -> dict[str, Topic]:
    topics = {}
    for name, topic in raw.items():
        if topic.contents and decoder.knows(topic) and any(messages := decoder.messages(topic)):
            received_s = np.array(list(compress(topic.received_s, messages)))
            topics[name] = Topic(name, topic.kind, received_s, list(filter(None, messages)))
    return topics


def _aircraft(
    raw: Mapping[str, RawTopic],
    topics: Mapping[str, Topic],
    from_tf: Callable[[], list[StampedPoses]],
) -> list[BagAircraft]:
    """Return the aircraft, from the best kind of position that the bag has."""
    for package in (px4_msgs, mavros, psdk):
        if fleet := list(package.aircraft_in(topics, raw)):
            return fleet
    source = "ROS 1 bag" if any(topic.is_ros1 for topic in raw.values()) else "ROS 2 bag"
    poses = [StampedPoses.of(topic) for topic in topics.values() if topic.kind in POSES]
    fleet = list(plain.aircraft_in(source, poses, topics, raw))
    return fleet or list(plain.aircraft_in(source, poses + from_tf(), topics, raw))


def _from_tf(
    parts: Sequence[Path], raw: Mapping[str, RawTopic], decoder: Decoder
) -> list[StampedPoses]:
    """Read the bag again for its transforms, which are often most of its messages."""
    if not any(topic.kind in transforms.KINDS for topic in raw.values()):
        return []
    bag = RawBag(parts[0], transforms.KINDS.__contains__)
    for path in parts:
        gather(path, bag)
    return transforms.bodies_in(_decoded(bag.topics, decoder).values())


def _log_of(
    aircraft: BagAircraft, raw: Mapping[str, RawTopic], decoder: Decoder, path: Path
) -> Log:
    log = aircraft.log
    for package in (psdk, px4_msgs, mavros):
        log = package.with_state(log, aircraft)
    notes = log.notes + clocks.notes_on(aircraft.clock.steps)
    own = {name: raw[name] for name in aircraft.names if name in raw and raw[name].contents}
    guessed = {topic.kind for topic in own.values()} & decoder.guessed
    unread = None if log.failsafe else _unread_state(own, aircraft, guessed)
    if guessed & {px4_msgs.STATUS, "px4_msgs/msg/VehicleLocalPosition"}:
        notes += (
            "The bag stores no message definitions, so only the first fields of its px4_msgs "
            f"were read. That leaves out failsafes and the origin. {_PASS_MSGS}",
        )
    frames = frames_of(aircraft, raw, decoder, path)
    return replace(log, notes=notes, unread_state=unread, frames=frames)


def _unread_state(
    own: Mapping[str, RawTopic], aircraft: BagAircraft, guessed: set[str]
) -> str | None:
    """Return why a topic of the autopilot's state could not be read in full, if one could not."""
    for name, topic in own.items():
        is_state = topic.kind in (px4_msgs.STATUS, mavros.STATE, psdk.STATUS)
        is_partial = topic.kind == px4_msgs.STATUS and topic.kind in guessed
        if is_partial or (is_state and name not in aircraft.topics):
            if topic.definition:
                return f"the messages on {name} cannot be decoded"
            return f"the bag stores no definition of {name}, which --msgs can give"
    return None


def _why_none(raw: Mapping[str, RawTopic], topics: Mapping[str, Topic], whole: bool) -> str:
    if not raw:
        return "this bag is cut off or empty before its first topic. Copy or record it again."
    if unread := [n for n, t in raw.items() if t.contents and n not in topics and whole]:
        remedy = "Copy the bag again." if raw[unread[0]].definition else _PASS_MSGS
        return f"the messages on this bag's {unread[0]} cannot be decoded. {remedy}"
    names = sorted(raw)
    listed = ", ".join(names if len(names) <= _MOST_LISTED else [*names[:_MOST_LISTED], "…"])
    return (
        f"no position of an aircraft is in this bag, which has {listed}. Record PX4's "
        "vehicle_local_position or vehicle_odometry, mavros's local_position/pose, psdk_ros2's "
        "position_fused, any Odometry or PoseStamped, or /tf."
    )


BAG = LogFormat(description="ROS 1 and ROS 2 bags", matches=is_bag, read=read_bag)
