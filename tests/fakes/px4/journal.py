"""What the stand-in heard and did: a file of JSON lines that it writes and a test reads."""

import json
import os
import time
from pathlib import Path
from typing import NamedTuple

from pymavlink.dialects.v20 import common as mavlink

from tests.fakes.px4.wire import Reader

_STATE_EVERY_S = 0.05


class Arrival(NamedTuple):
    t_s: float
    """On the autopilot's clock, which in lockstep is the simulator's."""
    wall_s: float
    """On `time.monotonic`, which a test shares."""
    message: object


class Note(NamedTuple):
    t_s: float
    wall_s: float
    text: str


class State(NamedTuple):
    t_s: float
    wall_s: float
    mode: str
    """A key of `commander.MODES`."""
    armed: bool
    airborne: bool
    failsafe: bool
    ready: bool
    position_m: list
    """The truth, from where it first stood. Where another simulates it, this is the estimate."""
    reported_m: list
    """Its estimate, in its local frame."""
    velocity_m_s: list
    yaw_rad: float


class Journal:
    def __init__(self, path, **launch):
        self._file = Path(path).open("w")  # noqa: SIM115 (A process keeps it to its end.)
        self._state_s, self._status = -1.0, None
        self._write("launch", launch | {"pid": os.getpid()})
        self.flush()

    def arrival(self, now_s, message):
        # The commonest line by far, so it skips the JSON encoder.
        frame = message.get_msgbuf().hex()
        self._file.write(f'["arrival", {now_s}, {time.monotonic()}, "{frame}"]\n')

    def note(self, now_s, text):
        self._write("note", now_s, time.monotonic(), text)
        self.flush()

    def state(self, commander, estimate):
        """Written at intervals, and at once when the mode or the like changes."""
        status = commander.mode, commander.armed, commander.airborne, bool(commander.failsafe)
        if status == self._status and commander.now_s - self._state_s < _STATE_EVERY_S:
            return
        self._status, self._state_s = status, commander.now_s
        true_m = getattr(estimate, "true_position_m", estimate.position_m)
        motion = true_m, estimate.position_m, estimate.velocity_m_s, estimate.yaw_rad
        self._write("state", commander.now_s, time.monotonic(), *status, commander.ready, *motion)
        self.flush()

    def flush(self):
        self._file.flush()

    def close(self):
        self._file.close()

    def _write(self, *fields):
        self._file.write(json.dumps(fields) + "\n")


class Record:
    """A journal, as far as `refresh` last read it."""

    def __init__(self, path):
        self._path, self._offset = path, 0
        self.launch = {}
        """Its `pid`. From a build, also its `instance`, `folder` and PX4 `environment`."""
        self.states, self.notes, self._arrivals = [], [], {}

    @property
    def alive(self):
        try:
            os.kill(self.launch["pid"], 0)
        except ProcessLookupError:
            return False
        return True

    @property
    def modes(self):
        """In order, without repeats."""
        modes = [state.mode for state in self.states]
        return [mode for i, mode in enumerate(modes) if i == 0 or mode != modes[i - 1]]

    def noted(self, text):
        """Notes are the mishaps' names, and those listed in `roles`."""
        return [note for note in self.notes if note.text == text]

    def received(self, *kinds):
        """The messages with these names, or all, in the order of their arrival."""
        ids = [getattr(mavlink, f"MAVLINK_MSG_ID_{kind}") for kind in kinds] or self._arrivals
        rows = sorted((row for i in ids for row in self._arrivals.get(i, ())), key=lambda r: r[1])
        reader = Reader()
        return [Arrival(t_s, wall_s, *reader.messages(frame)) for t_s, wall_s, frame in rows]

    def commands(self, *numbers):
        """The COMMAND_LONG messages with these numbers, or all."""
        arrivals = self.received("COMMAND_LONG")
        return [one for one in arrivals if not numbers or one.message.command in numbers]

    def refresh(self):
        with self._path.open("rb") as file:
            file.seek(self._offset)
            lines = file.read().split(b"\n")[:-1]
        for line in lines:
            self._offset += len(line) + 1
            self._take(*json.loads(line))
        return self

    def _take(self, kind, *fields):
        if kind == "arrival":
            frame = bytes.fromhex(fields[2])
            message_id = int.from_bytes(frame[7:10], "little") if frame[0] == 0xFD else frame[5]
            self._arrivals.setdefault(message_id, []).append((*fields[:2], frame))
        elif kind == "state":
            self.states.append(State(*fields))
        elif kind == "note":
            self.notes.append(Note(*fields))
        else:
            (self.launch,) = fields
