"""Which of a bag's topics belong to which aircraft, wherever they lie."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from skytwin_core.utils.arrays import Floats
from skytwin_replay.episode.trajectory import Trajectory
from skytwin_replay.readers.logs import tracks
from skytwin_replay.readers.logs.bag.topics import Clock, Topic
from skytwin_replay.readers.logs.log import Log

FIX = "sensor_msgs/msg/NavSatFix"
_NO_FIX = -1
"""The status -2 means unknown, and is what a driver that never sets it sends."""
_PACKAGES = {"", "mavros", "wrapper", "psdk_ros2"}


@dataclass(frozen=True, eq=False)
class BagAircraft:
    """One aircraft of a bag: what has been read of it so far, its clock and its topics."""

    log: Log
    clock: Clock
    names: Sequence[str]
    """The names of all its topics. Those that lie nearest to its position's come first."""
    topics: Mapping[str, Topic]

    def of_kind(self, kind: str) -> list[Topic]:
        return own_topics(self.names, self.topics, kind)

    def first(self, kind: str) -> Topic | None:
        return next(iter(self.of_kind(kind)), None)

    def t_s(self, topic: Topic) -> Floats:
        return self.clock.at(topic.received_s)

    def with_estimate(self, track: Trajectory, *best_fixes: str) -> Log:
        """Return its log with an estimate, and the GPS fixes of the first topic that has some.

        `best_fixes` are the ends of the names of the topics to try first.
        """
        track, events = tracks.with_resets(track, tracks.jumps(track))
        topics = [t for t in self.of_kind(FIX) if not re.search("home|origin|base", t.name)]
        topics = [t for end in best_fixes for t in topics if t.name.endswith(end)] + topics
        fixes = (tracks.fixes_of(self.t_s(topic), _geodetic(topic), track) for topic in topics)
        first = next(filter(None, fixes), None)
        return replace(self.log, estimated=track, events=events, fixes=first)


def share_out(positions: Mapping[str, str], names: Collection[str]) -> dict[str, list[str]]:
    """Return the names of each aircraft's topics, with those nearest to its position's first.

    `positions` gives each aircraft's position topic, by the namespace that tells it from others.
    """
    marks = {space: set(space.split("/")) - _PACKAGES for space in positions}
    shared = set.intersection(*marks.values()) if marks else set()
    own: dict[str, list[str]] = {space: [] for space in positions}
    for name in names:
        fitting = [space for space in positions if marks[space] - shared <= set(name.split("/"))]
        space = max(fitting, key=lambda space: len(marks[space]), default=None)
        if space is not None and not _is_of_a_sibling(name, positions[space]):
            own[space].append(name)
    for space, position in positions.items():
        parts = set(position.split("/"))
        own[space].sort(key=lambda name: (-len(parts.intersection(name.split("/"))), len(name)))
    return own


def own_topics(names: Iterable[str], topics: Mapping[str, Topic], kind: str) -> list[Topic]:
    return [topics[name] for name in names if name in topics and topics[name].kind == kind]


def label_of(namespace: str) -> str:
    """Return a short name for the aircraft in a namespace."""
    own = "-".join(part for part in namespace.split("/") if part not in _PACKAGES)
    return re.sub(r"\W+", "-", own).strip("-") or "default"


def without_numbers(name: str) -> str:
    return re.sub(r"\d+", "", name)


def _is_of_a_sibling(name: str, position: str) -> bool:
    """Return whether a topic lies under `uav2`, where the position lies under `uav1`."""
    theirs, ours = (set(each.split("/")[:-1]) for each in (name, position))
    numbered = {without_numbers(part) for part in ours - theirs}
    return any(without_numbers(part) in numbered for part in theirs - ours)


def _geodetic(topic: Topic) -> Floats:
    has_fix = topic.column("status.status") != _NO_FIX
    return np.where(has_fix[:, None], topic.column("latitude", "longitude", "altitude"), np.nan)
