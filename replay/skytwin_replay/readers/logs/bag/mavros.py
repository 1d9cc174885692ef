"""What the topics of mavros say about a flight."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import compress

import numpy as np

from skytwin_replay.episode.episode import Event
from skytwin_replay.episode.trajectory import Trajectory
from skytwin_replay.readers.logs import tracks
from skytwin_replay.readers.logs.autopilots import mavlink
from skytwin_replay.readers.logs.autopilots.mavlink_targets import asked_for
from skytwin_replay.readers.logs.bag.aircraft import BagAircraft, label_of, share_out
from skytwin_replay.readers.logs.bag.topics import POSES, Clock, StampedPoses, Topic
from skytwin_replay.readers.logs.log import Log, changes, message

STATE, _EXTENDED, _TEXT, _TARGET = KINDS = tuple(
    f"mavros_msgs/msg/{name}" for name in ("State", "ExtendedState", "StatusText", "PositionTarget")
)

_POSITIONS = ("local_position/pose", "local_position/odom")
_ASKED = ("setpoint_position/local", "setpoint_raw/local")
_MODES = {
    "POSCTL": "Position",
    "ALTCTL": "Altitude",
    "AUTO.LOITER": "Hold",
    "AUTO.PRECLAND": "Precision land",
}
_PIECE_CHARACTERS, _NEXT_PIECE_S = 50, 0.2


def aircraft_in(topics: Mapping[str, Topic], names: Collection[str]) -> Iterator[BagAircraft]:
    positions = {
        name.removesuffix(end): name
        for end in reversed(_POSITIONS)
        for name, topic in topics.items()
        if name.endswith(end) and topic.kind in POSES
    }
    for space, own in sorted(share_out(positions, names).items()):
        poses = StampedPoses.of(topics[positions[space]])
        clock = poses.clock()
        aircraft = BagAircraft(Log("mavros bag", label_of(space)), clock, own, topics)
        log = aircraft.with_estimate(poses.track(clock), "global_position/global", "raw/fix")
        given = (topics.get(space + end) for end in ("setpoint_raw/target_local", *_ASKED))
        targets = (_targets(topic, clock) for topic in given if topic)
        yield replace(aircraft, log=replace(log, commanded=next(filter(None, targets), None)))


def with_state(log: Log, aircraft: BagAircraft) -> Log:
    """Return the log with the state that mavros reports, whichever node gave its position."""
    if (state := aircraft.first(STATE)) and not log.failsafe:
        log = _with_heartbeats(log, state, aircraft)
    if (extended := aircraft.first(_EXTENDED)) and (
        states := extended.column("landed_state")
    ).any():
        known = states > 0
        log = replace(log, airborne=changes(aircraft.t_s(extended)[known], states[known] > 1, bool))
    if heard := [topic for topic in aircraft.of_kind(_TEXT) if not topic.name.endswith("send")]:
        log = replace(log, events=[*log.events, *_messages(heard[0], aircraft)])
    asked = [aircraft.topics.get(name) for name in aircraft.names if name.endswith(_ASKED)]
    if sent_s := [aircraft.t_s(topic) for topic in asked if topic]:
        log = replace(log, setpoints_t_s=np.sort(np.concatenate(sent_s)))
    return log


def _with_heartbeats(log: Log, state: Topic, aircraft: BagAircraft) -> Log:
    # While mavros has lost the autopilot it sends a blank state, which is no disarming.
    heard = np.array([bool(each.connected or each.mode or each.armed) for each in state.messages])
    t_s, rows = aircraft.t_s(state)[heard], list(compress(state.messages, heard))
    modes = [mode for mode in changes(t_s, [each.mode for each in rows], _mode) if mode[1]]
    log = replace(log, armed=changes(t_s, [each.armed for each in rows], bool), modes=modes)
    if not hasattr(state.messages[0], "system_status"):  # Early versions of mavros lack it.
        return replace(log, by_heartbeat=True)
    return mavlink.with_system_status(log, t_s, state.column("system_status")[heard])


def _messages(topic: Topic, aircraft: BagAircraft) -> list[Event]:
    """Return the status texts as events. A long text comes in pieces, with nothing to link them."""
    texts: list[tuple[float, str]] = []
    is_open = False
    for t_s, each in zip(aircraft.t_s(topic), topic.messages, strict=True):
        if is_open and t_s - texts[-1][0] <= _NEXT_PIECE_S:
            texts[-1] = texts[-1][0], texts[-1][1] + each.text
        else:
            texts.append((t_s, each.text))
        is_open = len(each.text) == _PIECE_CHARACTERS and not each.text.endswith("\t")
    return [message(t_s, text) for t_s, text in texts]


def _mode(mode: str) -> str:
    return _MODES.get(mode) or mavlink.mode_in_words(mode.removeprefix("AUTO."))


def _targets(topic: Topic, clock: Clock) -> Trajectory | None:
    """Return the setpoints. mavros takes east, north and up, even in a frame that is called NED."""
    if topic.kind in POSES:
        return StampedPoses.of(topic).track(clock)
    frames, masks = topic.column("coordinate_frame", "type_mask").astype(int).T
    has_position, has_yaw = asked_for(frames, masks)
    positions_m = np.where(has_position[:, None], topic.vectors("position"), np.nan)
    yaw_rad = np.where(has_yaw, topic.column("yaw"), np.nan)
    return tracks.setpoint_track(clock.at(topic.received_s), positions_m, yaw_rad)
