"""PX4's ULog files."""

import io
import mmap
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from skytwin_core.files.access import require_at_most
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.system import scaled_to_memory
from skytwin_replay.readers.logs import clocks
from skytwin_replay.readers.logs.autopilots import px4
from skytwin_replay.readers.logs.log import CUT_OFF, DAMAGED, TAKE_A_PART, Log, LogFormat, message

MAX_ULOG_BYTES = 16 * 2**30
MAX_FIELDS = 2**16 - 1
"""A record has at most this many bytes."""
MAX_LOGGED_FIELDS = 1_000_000
"""The limit on the fields of all a log's topics together."""

_MAGIC = b"ULog\x01\x12\x35"
_FILE_HEAD_BYTES = 16
_RECORD_HEAD_BYTES = 3
"""A record begins with its size, in two bytes, and its kind."""
_CHATTER = ("[logger]", "[tone_alarm]")


def read_ulog(files: Sequence[Path]) -> list[Log]:
    (path,) = files
    require_at_most(path, scaled_to_memory(MAX_ULOG_BYTES), "ULog", TAKE_A_PART)
    ulog = _parse(path)
    try:
        topics = {data.name: _columns(data.data) for data in ulog.data_list if data.multi_id == 0}
        steps = px4.clock_steps(topics)
        for topic in topics.values():
            topic["t_s"] = clocks.without_steps(topic["t_s"], steps)
        log = px4.px4_log(_source(ulog), topics)
    except KeyError as error:
        raise SkyTwinError(
            f"{path}: a topic lacks PX4's field {error}. Is the firmware a modified one?"
        ) from None
    events = list(log.events)
    for group in (ulog.logged_messages, *ulog.logged_messages_tagged.values()):
        t_s = clocks.without_steps(np.array([each.timestamp / 1e6 for each in group]), steps)
        texts = zip(t_s, (each.message for each in group), strict=True)
        events += [message(at_s, text) for at_s, text in texts if not text.startswith(_CHATTER)]
    damage = DAMAGED if ulog.file_corruption else CUT_OFF if _ends_in_a_record(path) else None
    log = replace(log, events=events, parameters=ulog.initial_parameters)
    return [replace(log, damage=damage, notes=clocks.notes_on(steps))]


def _parse(path: Path) -> Any:
    from pyulog import ULog

    # pyulog prints its complaints, which would end up among the scores.
    # It closes each file that it is given, but not one that it opened and then failed on.
    with path.open("rb") as header, path.open("rb") as file, redirect_stdout(io.StringIO()):
        try:
            formats = ULog(header, parse_header_only=True).message_formats
            return ULog(file, _WantedTopics(_field_counts(formats)))
        except Exception as error:  # Each version of pyulog raises kinds of its own.
            raise SkyTwinError(
                f"{path}: this ULog cannot be read ({error}). Copy it from the aircraft again."
            ) from error


@dataclass
class _WantedTopics:
    """A filter of topics for pyulog, which also limits the total count of fields.

    pyulog asks it about each topic that the log adds, just after naming all of that topic's fields.
    """

    field_counts: dict[str, int]
    total: int = 0

    def __contains__(self, name: str) -> bool:
        self.total += self.field_counts[name]
        if self.total > MAX_LOGGED_FIELDS:
            # pyulog would pass over a ValueError.
            raise SkyTwinError(f"its topics are past the limit of {MAX_LOGGED_FIELDS:,} fields")
        return name in (*px4.TOPICS, px4.THRUST)


def _field_counts(formats: dict[str, Any]) -> dict[str, int]:
    """Return the count of fields in each kind of message, or raise if one has too many.

    pyulog names every element of every array, and arrays of arrays can have billions.
    """

    @cache
    def field_count(kind: str) -> int:
        fields = formats[kind].fields if kind in formats else ()
        return sum(max(length, 1) * field_count(inner) for inner, length, _ in fields) or 1

    counts = {name: field_count(name) for name in formats}
    if max(counts.values(), default=0) > MAX_FIELDS:
        raise ValueError(f"a message has more than {MAX_FIELDS:,} fields")
    return counts


def _columns(data: dict[str, Any]) -> px4.Columns:
    with np.errstate(invalid="ignore"):
        columns = {name: column.astype(np.float64) for name, column in data.items()}
    return columns | {"t_s": data["timestamp"] / 1e6}


def _source(ulog: Any) -> str:
    version = ulog.get_version_info()
    firmware = "PX4 {}.{}.{}".format(*version) if version and any(version[:3]) else "PX4"
    simulated = "SITL" in str(ulog.msg_info_dict.get("ver_hw"))
    simulated |= ulog.initial_parameters.get("SYS_HITL", 0) > 0
    return f"{firmware} ULog, simulated" if simulated else f"{firmware} ULog"


def _ends_in_a_record(path: Path) -> bool:
    """Return whether the file is cut off inside a record. pyulog does not report that."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        offset, size = _FILE_HEAD_BYTES, len(content)
        while offset + _RECORD_HEAD_BYTES <= size:
            offset += _RECORD_HEAD_BYTES + content[offset] + (content[offset + 1] << 8)
    return offset != size


ULOG = LogFormat(
    description="PX4 ULogs", matches=lambda _, head: head.startswith(_MAGIC), read=read_ulog
)
