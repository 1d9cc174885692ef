"""Reads an episode file, finished or not. A live flight is a file that is still being written."""

import sys
from dataclasses import asdict, dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np
from mcap.records import Channel, Message

from skytwin_core.files.access import parse_json, require_file
from skytwin_core.files.images import decode_image
from skytwin_core.utils.arrays import Image
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.validation import validated
from skytwin_replay.episode.episode import Decision, Episode, Event, Frame, RolloutRows
from skytwin_replay.episode.mcap import MAGIC, schema
from skytwin_replay.episode.mcap.chunks import ChunkCursor, chunk_at
from skytwin_replay.episode.mcap.trajectory_buffer import TrajectoryBuffer
from skytwin_replay.episode.task import Task, within_limit
from skytwin_replay.episode.trajectory import Throttle

MAX_SWELLING = 1000
FREE_TEXT_BYTES = 2**30
"""Beyond this, an episode's text may be at most MAX_SWELLING times as large as its file.

Pictures do not count: they are not kept in memory, and black ones do pack that tightly.
"""

_TRACK_NAMES = {topic: name for name, topic in schema.TRACK_TOPICS.items()}
_UNFINISHED = "The file is cut off or still being written; it is read as far as it goes."
_DAMAGED = "The file is damaged ({}); it is read up to there."


def is_cut_off_note(note: str) -> bool:
    """Return whether this is the note that the reader adds to an incomplete file."""
    return note == _UNFINISHED or fnmatchcase(note, _DAMAGED.format("*"))


def read_recording(path: Path) -> Episode:
    return IncrementalReader(path).snapshot()


class IncrementalReader:
    """Reads an episode file as it grows. Each `snapshot` parses only the new bytes."""

    def __init__(self, path: Path) -> None:
        require_file(path, "episode")
        self._path = path
        self._opening = _opening_bytes(path)
        if not MAGIC.startswith(self._opening[: len(MAGIC)]):
            raise SkyTwinError(f"{path}: not an MCAP file, whatever its name says.")
        self._cursor = ChunkCursor(path)
        self._topics: dict[int, str] = {}
        self._start: tuple[schema.EpisodeHeader, Task, RolloutRows | None] | None = None
        self._origin_s = 0.0
        self._end: schema.End | None = None
        self._damage: str | None = None
        self._tracks = {name: TrajectoryBuffer() for name in schema.TRACK_TOPICS}
        self._throttle: list[tuple[float, float]] = []
        self._step_t_s: list[float] = []
        self._decisions: list[Decision] = []
        self._events: list[Event] = []
        self._frames: list[Frame] = []
        self._text_bytes = 0

    def was_replaced(self) -> bool:
        """Return whether another flight has since been written to the same path."""
        return not _opening_bytes(self._path).startswith(self._opening)

    def snapshot(self) -> Episode:
        """Return the episode as far as it has been written."""
        self._read_new_chunks()
        if self._start is None:
            raise SkyTwinError(f"{self._path}: {self._why_no_header()}")
        header, task, rollout = self._start
        whole = self._cursor.at_footer
        cut_off = _DAMAGED.format(self._damage) if self._damage else _UNFINISHED
        steps_span_s = (
            self._step_t_s[0] if self._step_t_s else -np.inf,
            self._end.t_s + 1e-9 if self._end else np.inf,
        )
        return Episode(
            path=self._path,
            task=task,
            scene=header.scene,
            scene_source=header.scene_source,
            true=self._tracks["true"].snapshot(),
            estimated=self._tracks["estimated"].snapshot(),
            commanded=self._tracks["commanded"].snapshot(),
            sent=self._tracks["sent"].snapshot(),
            original=self._tracks["original"].snapshot(),
            throttle=Throttle(*np.array(self._throttle).T) if self._throttle else None,
            scored_span_s=header.scored_span_s or steps_span_s,
            step_t_s=np.array(self._step_t_s) if self._step_t_s else None,
            nominal_clock=header.nominal_clock,
            decisions=tuple(self._decisions),
            mounts=header.mounts,
            frames=tuple(self._frames),
            events=tuple(self._events),
            ending=self._end.ending if self._end else None,
            finished=whole and not header.incomplete,
            is_reference=header.is_reference,
            other_goals=header.other_goals,
            reported=rollout or header.outcome,
            settings=header.settings,
            notes=header.notes + (() if whole else (cut_off,)),
        )

    def _why_no_header(self) -> str:
        if self._cursor.at_footer or (self._topics and not self._damage):
            return "an MCAP file, but not a SkyTwin episode."
        return f"cut off or damaged ({self._damage or 'it ends early'}) before the flight begins."

    def _read_new_chunks(self) -> None:
        if self._damage:
            return
        try:
            for offset, records in self._cursor.new_chunks():
                for index, record in enumerate(records):
                    if isinstance(record, Channel):
                        self._count_text(len(record.topic))
                        self._topics[record.id] = record.topic
                    elif isinstance(record, Message):
                        self._take(record, offset, index)
                if self._topics and self._start is None:
                    return  # The header comes first, so this is somebody else's file.
        except (ValueError, LookupError) as error:
            self._damage = str(error)

    def _take(self, message: Message, offset: int, index: int) -> None:
        """Add one message to the episode. Topics that this version does not know are ignored."""
        topic, t_s = self._topics[message.channel_id], self._origin_s + message.log_time / 1e9
        if topic in _TRACK_NAMES:
            self._tracks[_TRACK_NAMES[topic]].add(t_s, _decode(message, schema.POSE).pose)
        elif topic.startswith(schema.CAMERAS) and topic.endswith("/compressed"):
            camera = topic.removeprefix(schema.CAMERAS).removesuffix("/compressed")
            picture = _StoredPicture(self._path, self._cursor, offset, index)
            self._frames.append(Frame(t_s, sys.intern(camera), picture))
        elif topic == schema.THROTTLE:
            self._throttle.append((t_s, _decode(message, schema.NUMBER).data))
        elif topic == schema.AIM and self._start:
            aim = validated(schema.FrameAim, self._json(message), self._path)
            mounts, last = {each.name: each for each in self._start[0].mounts}, self._frames[-1]
            self._frames[-1] = replace(last, mount=replace(mounts[last.camera], **asdict(aim)))
        elif topic == schema.STEP:
            self._step_t_s.append(t_s)
        elif topic == schema.DECISION:
            self._decisions.append(validated(Decision, self._json(message), self._path))
        elif topic == schema.EVENT:
            self._events.append(validated(Event, self._json(message), self._path))
        elif topic == schema.MARK:
            mark = validated(schema.PoseFlags, self._json(message), self._path)
            self._tracks[mark.track].mark_last(mark.valid, mark.reset)
        elif topic == schema.END:
            self._end = validated(schema.End, self._json(message), self._path)
        elif topic == schema.HEADER:
            header = self._header(self._json(message))
            rollout = header.rollout.rows() if header.rollout else None
            task = header.task.task()
            if task.route is not None:
                within_limit(task.route, self._path)
            self._start = header, task, rollout
            self._origin_s = header.time_origin_s

    def _count_text(self, size_bytes: int) -> None:
        self._text_bytes += size_bytes
        if self._text_bytes > FREE_TEXT_BYTES + MAX_SWELLING * self._cursor.size_bytes:
            raise SkyTwinError(
                f"{self._path}: its text unpacks to over {MAX_SWELLING:,} times its size, the "
                "limit. No flight records such a file."
            )

    def _json(self, message: Message) -> Any:
        self._count_text(len(message.data))
        return parse_json(_decode(message, schema.TEXT).data, self._path)

    def _header(self, content: Any) -> schema.EpisodeHeader:
        version = content.get("format") if isinstance(content, dict) else None
        if isinstance(version, int) and version > schema.FORMAT:
            raise SkyTwinError(
                f"{self._path}: format {version} is newer than this SkyTwin. Upgrade SkyTwin."
            )
        return validated(schema.EpisodeHeader, content, self._path)


@dataclass(frozen=True, slots=True)
class _StoredPicture:
    """The place of a picture in a file. Calling it reads the pixels."""

    path: Path
    cursor: ChunkCursor
    offset: int
    index: int

    def __call__(self) -> Image:
        try:
            message = chunk_at(self.path, self.offset, self.cursor)[self.index]
            if not isinstance(message, Message):
                raise ValueError("its records have moved")
            content = _decode(message, schema.IMAGE).data.tobytes()
        except (OSError, ValueError, IndexError) as error:
            raise SkyTwinError(
                f"{self.path}: damaged, or changed since it was opened: {error}"
            ) from error
        return decode_image(content, self.path)


def _opening_bytes(path: Path) -> bytes:
    """Return a file's first bytes.

    They hold the first chunk's size and checksum, which tell one flight from another.
    """
    with path.open("rb") as file:
        return file.read(256)


def _decode(message: Message, kind: str) -> Any:
    from rosbags.serde import SerdeError

    try:
        return schema.ros_types().deserialize_cdr(message.data, kind)
    except SerdeError as error:
        raise ValueError(error) from error
