"""PX4's own topics in a bag. They are known by their types, whatever they are named."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import fields, replace

import numpy as np

from skytwin_replay.readers.logs.autopilots import px4
from skytwin_replay.readers.logs.bag.aircraft import BagAircraft, label_of, share_out
from skytwin_replay.readers.logs.bag.topics import Clock, Topic
from skytwin_replay.readers.logs.log import Log, message

STATUS = "px4_msgs/msg/VehicleStatus"
_TEXTS = ("px4_msgs/msg/MavlinkLog", "px4_msgs/msg/LogMessage")
_NAMES = {f"px4_msgs/msg/{name.title().replace('_', '')}": name for name in px4.TOPICS}
KINDS = (*_NAMES, *_TEXTS)

_STATE = ("vehicle_status", "vehicle_land_detected", "actuator_armed", "offboard_control_mode")
_COMMANDS = ("trajectory_setpoint", "vehicle_local_position_setpoint", "offboard_control_mode")
_NAMESPACE = re.compile(r"(.*?)(/fmu)?(/in|/out)?/?\w+?(/in|/out)?")
_NOT_THE_ESTIMATE = re.compile(r"/in(/|$)|visual|mocap|estimator_|external|aux_")
"""These have the estimate's types, and are what it is made from."""


def aircraft_in(topics: Mapping[str, Topic], names: Collection[str]) -> Iterator[BagAircraft]:
    positions: dict[str, str] = {}
    for wanted in px4.POSITIONS:
        for topic in (topic for topic in topics.values() if _name_in_px4(topic) == wanted):
            match = _NAMESPACE.fullmatch(topic.name)
            positions.setdefault(match[1] if match else "", topic.name)
    for space, own in sorted(share_out(positions, names).items()):
        position = topics[positions[space]]
        columns = _columns(position)
        stamps_s = columns["timestamp"] / 1e6
        clock = Clock.of(position.received_s, stamps_s, px4.positions_m(columns))
        log = px4.px4_log("PX4 bag (px4_msgs)", _tables(own, topics, clock, px4.TOPICS))
        yield BagAircraft(replace(log, label=label_of(space)), clock, own, topics)


def with_state(log: Log, aircraft: BagAircraft) -> Log:
    """Return the log with PX4's state and messages, whichever node gave its position."""
    state = _tables(aircraft.names, aircraft.topics, aircraft.clock, _STATE)
    events = list(log.events)
    if topic := next(filter(None, map(aircraft.first, _TEXTS)), None):
        texts = (bytes(each.text).partition(b"\0")[0] for each in topic.messages)
        events += map(message, aircraft.t_s(topic), (t.decode(errors="replace") for t in texts))
    return replace(px4.with_state(log, state), events=events)


def _name_in_px4(topic: Topic) -> str | None:
    name = _NAMES.get(topic.kind)
    if name is None or (name not in _COMMANDS and _NOT_THE_ESTIMATE.search(topic.name)):
        return None
    return f"{name}_groundtruth" if "groundtruth" in topic.name else name


def _tables(
    names: Sequence[str], topics: Mapping[str, Topic], clock: Clock, wanted: Sequence[str]
) -> dict[str, px4.Columns]:
    """Return the columns of the first topic for each of the wanted names of PX4's."""
    own = {_name_in_px4(topics[name]): topics[name] for name in reversed(names) if name in topics}
    return {
        name: _columns(own[name]) | {"t_s": clock.at(own[name].received_s)}
        for name in wanted
        if name in own
    }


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
