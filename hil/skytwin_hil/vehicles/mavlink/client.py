"""A MAVLink client of one autopilot: its latest messages, its commands and its parameters."""

import struct
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from pymavlink.dialects.v20 import ardupilotmega as mavlink

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.vehicles.mavlink.connection import MavlinkConnection, Message, frame_of
from skytwin_hil.vehicles.mavlink.status_texts import StatusTexts
from skytwin_hil.vehicles.setpoint_generator import TICK_S

_EVENT_ID = 410
_ASK_EVERY_S = 0.25
_ANSWER_S = 3.0
_LAG_WINDOW_S = 1.0
_MOST_ASKED = 20
"""ArduPilot drops a request for a parameter while so many are waiting."""
_AUTOPILOTS = {mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA: "ArduPilot", mavlink.MAV_AUTOPILOT_PX4: "PX4"}


class ClientClock(Protocol):
    """The time in which a client waits: simulated time, or the wall clock."""

    @property
    def now_s(self) -> float: ...

    def advance(self, duration_s: float, listen: Callable[[], None]) -> None:
        """Let time pass, and call `listen` at least at the end of it."""


@dataclass(frozen=True)
class Dialect:
    """What is particular to one autopilot in its use of MAVLink."""

    name: str
    mav_autopilot: int
    packs_integers: bool = False
    """Whether an integer parameter travels as its four bytes, in the place of a float."""
    text_ends: tuple[str, ...] = ()
    """The endings which show that a status text is whole, although its last chunk was full."""


class MavlinkClient:
    """Talks to one autopilot, which must speak one of the `dialects`.

    It ignores radios, gimbals and ground stations, which send heartbeats too.
    """

    def __init__(
        self,
        link: MavlinkConnection,
        clock: ClientClock,
        dialects: Sequence[Dialect],
        system_id: int | None = None,
    ) -> None:
        self.link, self.clock, self._dialects = link, clock, dialects
        self.dialect = dialects[0]
        """The one that the autopilot speaks, once it has been found."""
        self.ids: tuple[int, int] | None = None
        self.other_autopilots: set[int] = set()
        """The system ids of other autopilots on the link."""
        self.latest: dict[str, Message] = {}
        self.heard_s: dict[str, float] = {}
        self.position_s = 0.0
        """When the latest position would have arrived with the least recent delay."""
        self._lags: deque[tuple[float, float]] = deque()
        self.event_heard_s: dict[int, float] = {}
        self._texts = StatusTexts()
        self.texts = self._texts.whole
        self.results: dict[int, list[int]] = {}
        """The acks of each command since it was last sent."""
        self.on_heartbeat: Callable[[Message], None] = lambda heartbeat: None
        self.on_message: Callable[[Message], None] = lambda message: None
        """It is given every message on the link, whoever sent it."""
        self.beats = True
        """Whether it sends heartbeats, and so counts as a ground station."""
        self._wanted_id = system_id
        self._parameters: dict[str, Message] = {}
        self._beat_s = -1.0

    def run(self, duration_s: float) -> None:
        """Let time pass while receiving messages, and send a heartbeat once a second."""
        if self.beats and self.clock.now_s - self._beat_s >= 1:
            # An autopilot may send its status texts only to a ground station.
            self._beat_s = self.clock.now_s
            self.link.mav.heartbeat_send(
                mavlink.MAV_TYPE_GCS, mavlink.MAV_AUTOPILOT_INVALID, 0, 0, mavlink.MAV_STATE_ACTIVE
            )
        self.clock.advance(duration_s, self.listen)

    def until(
        self,
        done: Callable[[], object],
        timeout_s: float,
        repeat: Callable[[], None] = lambda: None,
        every_s: float = _ASK_EVERY_S,
    ) -> bool:
        """Run until `done`, and return whether that came in time.

        Any one message can be lost, so `repeat` is called every `every_s` to ask again.
        """
        end_s, due_s = self.clock.now_s + timeout_s, 0.0
        while not done():
            if self.clock.now_s >= end_s:
                return False
            if self.clock.now_s >= due_s:
                due_s = self.clock.now_s + every_s - 1e-3
                repeat()
            self.run(TICK_S)
        return True

    def find(self, timeout_s: float) -> None:
        """Wait for the autopilot's first heartbeat."""
        if self.until(lambda: self.ids, timeout_s):
            return
        remedy = "Check that it is running, and the address."
        if noise := self.link.noise_bytes:
            remedy = f"{noise:,} bytes came that are not MAVLink: check the baud rate and cable."
        raise SkyTwinError(
            f"No autopilot was heard at {self.link.url} within {timeout_s:g} s. {remedy}"
        )

    def run_for(self, duration_s: float, each_tick: Callable[[], None] = lambda: None) -> None:
        self.until(lambda: False, duration_s, each_tick, TICK_S / 2)

    def round_trip_s(self) -> float:
        began_s = self.clock.now_s
        self.command(mavlink.MAV_CMD_REQUEST_MESSAGE, message_id("HEARTBEAT"))
        self.until(lambda: self.results[mavlink.MAV_CMD_REQUEST_MESSAGE], _ANSWER_S)
        return self.clock.now_s - began_s

    def command(self, number: int, *parameters: float) -> None:
        assert self.ids
        self.results[number] = []
        padded = (*parameters, *[0] * 7)[:7]
        self.link.mav.command_long_send(*self.ids, number, 0, *padded)

    def ask_for(self, name: str) -> None:
        self.command(mavlink.MAV_CMD_REQUEST_MESSAGE, message_id(name))

    def fetch(self, name: str, timeout_s: float = _ANSWER_S) -> Message | None:
        """Request a message, and return one that was sent after this call, or None."""
        old = self.latest.get(name)
        came = self.until(
            lambda: self.latest.get(name) is not old, timeout_s, lambda: self.ask_for(name)
        )
        return self.latest[name] if came else None

    def parameters(self, *names: str, spare: int = 0) -> dict[str, float]:
        """Read these parameters, and return those that the autopilot has.

        It does not answer for one that it lacks. `spare` of them are not waited for.
        """
        if len(names) > _MOST_ASKED:
            batches = (names[at : at + _MOST_ASKED] for at in range(0, len(names), _MOST_ASKED))
            return {
                name: value for each in batches for name, value in self.parameters(*each).items()
            }

        def missing() -> list[str]:
            return [name for name in names if name not in self._parameters]

        def ask() -> None:
            for name in missing():
                self.link.mav.param_request_read_send(*self.ids or (), name.encode(), -1)

        for name in names:
            self._parameters.pop(name, None)
        self.until(lambda: len(missing()) <= spare, _ANSWER_S, ask)
        return {name: self._value_of(name) for name in names if name in self._parameters}

    def send_parameter(self, name: str, value: float) -> None:
        """Set a parameter. It must have been read first, which tells its type."""
        kind = self._parameters[name].param_type
        if kind != mavlink.MAV_PARAM_TYPE_REAL32:
            value = round(value)
            if self.dialect.packs_integers:
                (value,) = struct.unpack("<f", struct.pack("<i", value))
        self.link.mav.param_set_send(*self.ids or (), name.encode(), value, kind)

    def listen(self) -> None:
        for message in self.link.messages():
            kind = message.get_type()
            self.on_message(message)
            if kind == "HEARTBEAT":
                self._identify(message)
            if kind in ("EVENT", f"UNKNOWN_{_EVENT_ID}"):
                self._take_event(frame_of(message))
            elif (message.get_srcSystem(), message.get_srcComponent()) == self.ids:
                self._take(kind, message)
        self._texts.finish_if_paused(self.clock.now_s)

    def _dialect_of(self, heartbeat: Message) -> Dialect | None:
        """Return the sender's dialect. Raise if it is an autopilot that speaks none of ours."""
        number = heartbeat.autopilot
        dialect = next((each for each in self._dialects if each.mav_autopilot == number), None)
        if dialect is None and heartbeat.get_srcComponent() == mavlink.MAV_COMP_ID_AUTOPILOT1:
            name = _AUTOPILOTS.get(number) or enum_name("MAV_AUTOPILOT", number)
            ours = " and ".join(each.name for each in self._dialects)
            raise SkyTwinError(
                f"The autopilot at {self.link.url} is {name}. This vehicle commands only {ours}, "
                "as modes and axes differ in others."
            )
        return dialect

    def _value_of(self, name: str) -> float:
        parameter = self._parameters[name]
        if parameter.param_type == mavlink.MAV_PARAM_TYPE_REAL32:
            return float(f"{parameter.param_value:.7g}")
        if self.dialect.packs_integers:
            return int(struct.unpack("<i", struct.pack("<f", parameter.param_value))[0])
        return int(parameter.param_value)

    def _identify(self, heartbeat: Message) -> None:
        system_id = heartbeat.get_srcSystem()
        is_station = heartbeat.type == mavlink.MAV_TYPE_GCS
        if is_station or heartbeat.autopilot == mavlink.MAV_AUTOPILOT_INVALID:
            return
        if self._wanted_id not in (None, system_id):
            return
        if self.ids:
            self.other_autopilots |= {system_id} - {self.ids[0]}
        elif dialect := self._dialect_of(heartbeat):
            self.dialect = dialect
            self.ids = system_id, heartbeat.get_srcComponent()
            self.link.port.keep_peer()
            self._beat_s = -1.0

    def _take(self, kind: str, message: Message) -> None:
        self.latest[kind], self.heard_s[kind] = message, self.clock.now_s
        if kind == "HEARTBEAT":
            self.on_heartbeat(message)
        elif kind == "LOCAL_POSITION_NED":
            self._date_position(message.time_boot_ms / 1000)
        elif kind == "COMMAND_ACK":
            self.results.setdefault(message.command, []).append(message.result)
        elif kind == "PARAM_VALUE":
            self._parameters[message.param_id] = message
        elif kind == "STATUSTEXT":
            self._take_text(message)

    def _date_position(self, boot_s: float) -> None:
        """Estimate when a position would have arrived without any backlog.

        Radios and TCP deliver a backlog at once, so arrival says little about age.
        """
        lags = self._lags
        lags.append((boot_s, self.clock.now_s - boot_s))
        while not 0 <= boot_s - lags[0][0] <= _LAG_WINDOW_S:
            lags.popleft()
        self.position_s = boot_s + min(lag_s for _, lag_s in lags)

    def _take_text(self, chunk: Message) -> None:
        is_last = not chunk.id or chunk.text.endswith(self.dialect.text_ends)
        self._texts.add(self.clock.now_s, chunk.text, not chunk.chunk_seq, is_last)

    def _take_event(self, frame: bytes) -> None:
        """Note an EVENT's id. pymavlink cannot decode these, but the id starts the payload."""
        if self.ids and tuple(frame[5:7]) == self.ids:
            self.event_heard_s[int.from_bytes(frame[10:14], "little")] = self.clock.now_s


def message_id(name: str) -> int:
    return int(getattr(mavlink, f"MAVLINK_MSG_ID_{name}"))


def enum_name(enum: str, number: int) -> str:
    """Return MAVLink's name for a value, such as MAV_TYPE_FIXED_WING."""
    entry = mavlink.enums[enum].get(number)
    return str(entry.name) if entry else f"{enum} {number}"
