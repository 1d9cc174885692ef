"""Writing a whole episode, from any source, so that it is read back with the same scores."""

import heapq
import logging
import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from skytwin_core.geometry.transforms import Pose
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.validation import plain
from skytwin_replay.episode.episode import Episode, RolloutRows, SearchOutcome
from skytwin_replay.episode.mcap import messages, schema
from skytwin_replay.episode.mcap.reader import is_cut_off_note
from skytwin_replay.episode.mcap.writer import MessageWriter
from skytwin_replay.episode.trajectory import Trajectory

log = logging.getLogger("skytwin")

LIBRARY = "skytwin export"
"""The writer's name in the MCAP header, which tells an export from a recorded flight."""

_Entry = tuple[str, float, Any]
"""A topic, a log time and a message."""

_LATEST_STAMP_S = 2**31 - 1
_RECOVERED = "This was recovered from a file that was cut off or damaged, and ends where that did."


def write_episode(path: Path, episode: Episode) -> None:
    episode = _finished(episode)
    first_s, last_s = _time_range_s(episode)
    if not last_s - first_s < _LATEST_STAMP_S - 1:
        raise SkyTwinError(f"{episode.path}: its times span over 68 years. Are they in seconds?")
    # A ROS time is never negative, and its seconds have 31 bits.
    origin_s = 0.0 if first_s >= 0 and last_s < _LATEST_STAMP_S else float(math.floor(first_s))
    header = _header(episode, origin_s)
    series = [_poses(name, track, origin_s) for name, track in _tracks(episode).items()]
    series += [_frames(episode, origin_s), _texts(episode, origin_s, first_s, last_s)]
    series += [_throttle(episode, origin_s, first_s, last_s)]
    with path.open("wb") as file:
        writer = MessageWriter(file, LIBRARY)
        # Tools take a file to start at its earliest message, which may be long after time 0.
        for topic, message in messages.opening(header):
            writer.write(topic, first_s - origin_s, message)
        for entry in heapq.merge(*series, key=lambda entry: entry[1]):
            writer.write(*entry)
        writer.finish()


def _finished(episode: Episode) -> Episode:
    """Return the episode, marked as ended by Ctrl-C if its recorder was killed."""
    notes = tuple(_RECOVERED if is_cut_off_note(note) else note for note in episode.notes)
    if notes == episode.notes:
        return episode
    return replace(episode, finished=True, ending=episode.ending or "interrupted", notes=notes)


def _tracks(episode: Episode) -> dict[schema.TrackName, Trajectory]:
    return {name: track for name in schema.TRACK_TOPICS if (track := getattr(episode, name))}


def _time_range_s(episode: Episode) -> tuple[float, float]:
    times_s = [item.t_s for items in (episode.events, episode.frames) for item in items]
    for series_s in (episode.step_t_s, *(track.t_s for track in _tracks(episode).values())):
        if series_s is not None and len(series_s):
            times_s += [float(series_s.min()), float(series_s.max())]
    return min(times_s, default=0.0), max(times_s, default=0.0)


def _header(episode: Episode, origin_s: float) -> schema.EpisodeHeader:
    def as_read(t_s: float) -> float:
        """Round a time as the poses' times are rounded, so the same poses lie in the span."""
        return origin_s + messages.nanoseconds(t_s - origin_s) / 1e9 if math.isfinite(t_s) else t_s

    reported, (start_s, end_s) = episode.reported, episode.scored_span_s
    return schema.EpisodeHeader(
        task=schema.StoredTask.of(episode.task),
        scene=episode.scene,
        scene_source=episode.scene_source,
        mounts=episode.mounts,
        nominal_clock=episode.nominal_clock,
        settings=dict(episode.settings),
        notes=episode.notes,
        time_origin_s=origin_s,
        scored_span_s=(as_read(start_s), as_read(end_s)),
        incomplete=not episode.finished,
        is_reference=episode.is_reference,
        rollout=schema.StoredRollout.of(reported) if isinstance(reported, RolloutRows) else None,
        outcome=reported if isinstance(reported, SearchOutcome) else None,
        other_goals=episode.other_goals,
    )


def _poses(name: schema.TrackName, track: Trajectory, origin_s: float) -> Iterator[_Entry]:
    for row, t_s in enumerate((track.t_s - origin_s).tolist()):
        pose = Pose(track.positions_m[row], track.wxyz[row])
        yield schema.TRACK_TOPICS[name], t_s, messages.pose_message(t_s, pose)
        mark = schema.PoseFlags(name, bool(track.valid[row]), bool(track.resets[row]))
        if mark.reset or not mark.valid:
            yield schema.MARK, t_s, messages.text_message(plain(mark))


def _throttle(episode: Episode, origin_s: float, first_s: float, last_s: float) -> Iterator[_Entry]:
    if throttle := episode.throttle:
        for t_s, share in zip(throttle.t_s.tolist(), throttle.shares.tolist(), strict=True):
            if first_s <= t_s <= last_s:
                yield schema.THROTTLE, t_s - origin_s, messages.number_message(share)


def _frames(episode: Episode, origin_s: float) -> Iterator[_Entry]:
    """Yield the frames one at a time, since a long flight's would not all fit in memory."""
    lost = []
    for frame in episode.frames:
        t_s = frame.t_s - origin_s
        try:
            message = messages.image_message(t_s, frame.camera, frame.load())
        except SkyTwinError as error:
            lost.append(str(error))
            continue
        yield schema.frames_topic(frame.camera), t_s, message
    if lost:
        log.warning("%d of %d frames are left out: %s", len(lost), len(episode.frames), lost[0])


def _texts(episode: Episode, origin_s: float, first_s: float, last_s: float) -> Iterator[_Entry]:
    """Yield the steps, decisions, events and ending.

    Each topic keeps its own order, even where that is not the order of its times.
    """
    steps_s = [] if episode.step_t_s is None else episode.step_t_s.tolist()
    asked_s = steps_s or [first_s]
    end_s = min(max(episode.scored_span_s[1], first_s), last_s)
    series: list[list[_Entry]] = [
        [(schema.STEP, t_s, {"step": step}) for step, t_s in enumerate(steps_s)],
        [
            (schema.DECISION, asked_s[min(max(decision.step, 0), len(asked_s) - 1)], decision)
            for decision in episode.decisions
        ],
        [(schema.EVENT, event.t_s, event) for event in episode.events],
        [(schema.END, end_s, schema.End(end_s, episode.ending))] if episode.ending else [],
    ]
    for topic, t_s, value in heapq.merge(*series, key=lambda entry: entry[1]):
        yield topic, t_s - origin_s, messages.text_message(plain(value))
