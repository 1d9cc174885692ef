"""The poses of the aircraft in a bag that has only `/tf`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from skytwin_core.geometry.ned import swap_attitude, swap_world
from skytwin_core.geometry.polyline import interpolate
from skytwin_core.utils.arrays import Bools, Floats
from skytwin_replay.readers.logs import tracks
from skytwin_replay.readers.logs.bag.topics import StampedPoses, Topic, is_ned, pose_columns

if TYPE_CHECKING:
    from scipy.spatial.transform import Rotation

KINDS = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")

_BODY = re.compile(r"(^|[/_])(base_link|body)$")
_WORLD = re.compile(r"(^|[/_])(map|world)(_[a-z]{3})?$")
_FIXED = re.compile(r"(^|[/_])(map|world|odom|earth|utm|local_origin|camera_init)(_[a-z]{3})?$")
"""Frames that are fixed to the ground, though an estimator may correct them."""


def bodies_in(topics: Iterable[Topic]) -> list[StampedPoses]:
    """Return the poses of each `base_link`, or else of each frame that moves over the ground."""
    links = _links(topics)
    chains = {frame: _chain(frame, links) for frame in links if not _FIXED.search(frame)}
    moving = {f: chain for f, chain in chains.items() if any(len(t.messages) > 1 for t in chain)}
    bodies = [frame for frame in moving if _BODY.search(frame)]
    bodies = bodies or [frame for frame, chain in moving.items() if _parent(chain[0]) not in moving]
    return [_composed(frame, moving[frame]) for frame in bodies]


def _links(topics: Iterable[Topic]) -> dict[str, Topic]:
    """Return each frame's transforms from its parent, as a topic of their own."""
    rows: dict[str, list[tuple[float, Any]]] = defaultdict(list)
    for topic in (topic for topic in topics if topic.kind in KINDS):
        for received_s, each in zip(topic.received_s, topic.messages, strict=True):
            for transform in each.transforms:
                own = rows[transform.child_frame_id.strip("/")]
                if not own or (
                    "static" not in topic.name
                    and transform.header.frame_id == own[0][1].header.frame_id
                ):
                    own.append((received_s, transform))
    kind = "geometry_msgs/msg/TransformStamped"
    return {
        frame: Topic(frame, kind, np.array([t_s for t_s, _ in own]), [each for _, each in own])
        for frame, own in rows.items()
    }


def _parent(link: Topic) -> str:
    return str(link.messages[0].header.frame_id).strip("/")


def _chain(frame: str, links: Mapping[str, Topic]) -> list[Topic]:
    """Return the links from a frame up to the map, or to the root if there is no map."""
    chain: list[Topic] = []
    while frame in links and links[frame] not in chain and not _WORLD.search(frame):
        chain.append(links[frame])
        frame = _parent(links[frame])
    return chain


def _composed(frame: str, chain: list[Topic]) -> StampedPoses:
    """Return a frame's poses, at the times of the link that moves it most."""
    from scipy.spatial.transform import Rotation

    columns = [pose_columns(link) for link in chain]
    spans_m = [np.nan_to_num(np.ptp(offsets_m, axis=0)).max() for offsets_m, _ in columns]
    lead = max(zip(spans_m, chain, strict=True), key=lambda p: (p[0], len(p[1].messages)))[1]
    positions_m: Floats = np.zeros((len(lead.messages), 3))
    attitude = Rotation.identity(len(positions_m))
    for link, (offsets_m, wxyz) in zip(chain, columns, strict=True):
        if link is not lead:
            offsets_m = interpolate(lead.received_s, link.received_s, offsets_m)
            wxyz = tracks.attitudes_at(lead.received_s, link.received_s, wxyz)
        turn, is_known = _rotation(wxyz)
        positions_m = turn.apply(positions_m) + np.where(is_known, offsets_m, np.nan)
        attitude = turn * attitude
    wxyz = attitude.as_quat(scalar_first=True)
    if is_ned(_parent(chain[-1])):
        positions_m, wxyz = swap_world(positions_m), swap_attitude(wxyz)
    name = _BODY.sub("", frame) or frame
    return StampedPoses(f"/{name}/tf", lead.received_s, lead.stamps_s(), positions_m, wxyz)


def _rotation(wxyz: Floats) -> tuple["Rotation", Bools]:
    """Return the rotations, and a column that says which of them are real."""
    from scipy.spatial.transform import Rotation

    is_known = np.abs(np.abs(wxyz).max(axis=1, keepdims=True) - 0.75) < 0.5
    return Rotation.from_quat(np.where(is_known, wxyz, 0.5), scalar_first=True), is_known
