"""ROS 2 bags: which of their topics describe an aircraft."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path

import numpy as np

from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.readers.logs.autopilots import px4
from skytwin_replay.readers.logs.bag import topics as ros
from skytwin_replay.readers.logs.bag.files import RawBag, RawTopic, gather
from skytwin_replay.readers.logs.bag.message_types import Decoder
from skytwin_replay.readers.logs.bag.topics import Topic
from skytwin_replay.readers.logs.log import CUT_OFF, DAMAGED, Log

_PX4_TOPIC = re.compile(r"(?P<namespace>.*?)(/fmu)?(/in|/out)?/?(?P<name>\w+?)(_v\d+)?(/in|/out)?")
_MOST_LISTED = 12
_NO_DEFINITIONS = (
    "The bag stores no message definitions, so px4_msgs were read as PX4 1.14 and later lay them "
    "out, without failsafes. Recording with `--storage mcap` keeps the definitions."
)


def read_bag(files: Sequence[Path]) -> list[Log]:
    """Return a log for each aircraft in a bag. The files are the parts of one recording."""
    bag = RawBag(_is_wanted)
    whole = sum(gather(path, bag) for path in files) == len(files)
    raw, topics = bag.topics, _decoded(bag.topics)
    try:
        logs = _px4_logs(topics, raw) or ros.mavros_logs(topics) or ros.psdk_logs(topics)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        # These messages are laid out as the bag itself says.
        raise SkyTwinError(
            f"{files[0]}: a message lacks a usual field, or gives it another type ({error}). "
            "Were its definitions modified?"
        ) from error
    logs = logs or ros.plain_logs(topics)
    if not logs:
        raise SkyTwinError(f"{files[0]}: {_why_none(raw, topics, whole)}")
    lost = any(len(topic.messages) < len(raw[name].contents) for name, topic in topics.items())
    damage = CUT_OFF if not whole else DAMAGED if lost else None
    return [replace(log, damage=damage) for log in logs]


def _is_wanted(name: str, kind: str) -> bool:
    return kind in ros.KINDS or _px4_name(name, kind) is not None


def _px4_name(name: str, kind: str) -> tuple[str, str] | None:
    """Return a PX4 topic's namespace and its name without the version, or None if it is unused."""
    match = _PX4_TOPIC.fullmatch(name) if kind.startswith("px4_msgs/") else None
    return (match["namespace"], match["name"]) if match and match["name"] in px4.TOPICS else None


def _decoded(raw: Mapping[str, RawTopic]) -> dict[str, Topic]:
    decoder, topics = Decoder(), {}
    for name, topic in raw.items():
        if topic.contents and decoder.knows(topic):
            messages = [decoder.decode(topic.kind, content) for content in topic.contents]
            rows = [row for row in np.argsort(topic.received_s, kind="stable") if messages[row]]
            if rows:
                received_s = np.array(topic.received_s)[rows]
                topics[name] = Topic(name, topic.kind, received_s, [messages[row] for row in rows])
    return topics


def _px4_logs(topics: Mapping[str, Topic], raw: Mapping[str, RawTopic]) -> list[Log]:
    aircraft: dict[str, dict[str, Topic]] = defaultdict(dict)
    for topic in topics.values():
        if named := _px4_name(topic.name, topic.kind):
            aircraft[named[0]][named[1]] = topic
    logs = []
    for namespace, own in sorted(aircraft.items()):
        if position := next((own[name] for name in px4.POSITIONS if name in own), None):
            clock = ros.Clock.of(position, position.column("timestamp") / 1e6)
            columns = {
                name: _columns(topic) | {"t_s": clock.at(topic)} for name, topic in own.items()
            }
            log = px4.px4_log("PX4 bag (px4_msgs)", columns)
            notes = () if raw[position.name].definition else (_NO_DEFINITIONS,)
            logs.append(replace(log, label=ros.label_of(namespace), notes=notes))
    return logs


def _columns(topic: Topic) -> px4.Columns:
    """Return a topic's fields as columns, named as in a ULog."""
    columns: px4.Columns = {}
    for name in (field.name for field in fields(topic.messages[0]) if field.name.islower()):
        first = getattr(topic.messages[0], name)
        if isinstance(first, np.ndarray):
            columns |= {f"{name}[{n}]": each for n, each in enumerate(topic.column(name).T)}
        elif isinstance(first, int | float):
            columns[name] = topic.column(name)
    return columns


def _why_none(raw: Mapping[str, RawTopic], topics: Mapping[str, Topic], whole: bool) -> str:
    if not raw:
        return "this bag is cut off or empty before its first topic. Copy or record it again."
    if unread := [n for n, t in raw.items() if t.contents and n not in topics and whole]:
        return (
            f"the messages on {unread[0]} cannot be decoded. If they are compressed, "
            "make a plain copy of the bag with `ros2 bag convert`."
        )
    names = sorted(raw)
    listed = ", ".join(names if len(names) <= _MOST_LISTED else [*names[:_MOST_LISTED], "…"])
    return (
        f"no position of an aircraft is in this bag, which has {listed}. Record PX4's "
        "vehicle_local_position or vehicle_odometry, mavros's local_position/pose, psdk_ros2's "
        "position_fused, or any Odometry or PoseStamped."
    )
