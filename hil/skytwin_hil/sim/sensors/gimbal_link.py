"""The gimbal as a MAVLink component.

It obeys the autopilot's gimbal manager. If the autopilot was built without one, it is its own.
"""

import math
from collections.abc import Sequence
from typing import Any

from pymavlink.dialects.v20 import common as mavlink
from scipy.spatial.transform import Rotation

from skytwin_core.geometry.transforms import yaw_from_bearing
from skytwin_hil.sim.sensor import Sensor
from skytwin_hil.sim.sensors.gimbal import MOST_PITCH_RAD, SimulatedGimbal
from skytwin_hil.sim.sensors.sampling import Period
from skytwin_hil.vehicles.mavlink.connection import Message, codec
from skytwin_hil.vehicles.mavlink.sim.autopilot import SimAutopilot
from skytwin_hil.vehicles.sim.estimator import pose_of

_ID = mavlink.MAV_COMP_ID_GIMBAL
_MANAGER_WAIT_S = 3.0
"""How long an autopilot's manager has to show itself."""
_CAPABILITIES = sum(
    getattr(mavlink, f"GIMBAL_DEVICE_CAP_FLAGS_{name}")
    for name in (
        *("HAS_NEUTRAL", "HAS_ROLL_LOCK", "HAS_PITCH_AXIS", "HAS_PITCH_LOCK"),
        *("HAS_YAW_AXIS", "HAS_YAW_FOLLOW", "HAS_YAW_LOCK", "SUPPORTS_INFINITE_YAW"),
    )
)
_LIMITS_RAD = (0.0, 0.0, -MOST_PITCH_RAD, MOST_PITCH_RAD, -math.pi, math.pi)
# A manager's flags have the same values as a device's.
_STOWED = mavlink.GIMBAL_DEVICE_FLAGS_RETRACT | mavlink.GIMBAL_DEVICE_FLAGS_NEUTRAL
_LEVEL = mavlink.GIMBAL_DEVICE_FLAGS_ROLL_LOCK | mavlink.GIMBAL_DEVICE_FLAGS_PITCH_LOCK
_LOCKED = mavlink.GIMBAL_DEVICE_FLAGS_YAW_LOCK
_FROM_NORTH = mavlink.GIMBAL_DEVICE_FLAGS_YAW_IN_EARTH_FRAME
_FROM_NOSE = mavlink.GIMBAL_DEVICE_FLAGS_YAW_IN_VEHICLE_FRAME
_SENDER, _RELEASE = -2, -3


class GimbalLink(Sensor):
    def __init__(
        self, autopilot: SimAutopilot, gimbal: SimulatedGimbal, north_turn_rad: float
    ) -> None:
        """Connect a gimbal. `north_turn_rad` is the yaw of true east in the scene."""
        self._autopilot, self._gimbal, self._turn_rad = autopilot, gimbal, north_turn_rad
        self._mav: Any = None
        self._now_s, self._found_s = 0.0, math.inf
        self._is_managed = False
        self._controller = 0, 0
        self._beats, self._reports = Period(1), Period(5)

    def start(self) -> None:
        self._autopilot.client.on_message = self._hear

    def tick(self) -> None:
        autopilot, client = self._autopilot, self._autopilot.client
        before_s, self._now_s = self._now_s, autopilot.clock.now_s
        bearing_rad = yaw_from_bearing(pose_of(autopilot.state).yaw_rad - self._turn_rad)
        self._gimbal.advance(self._now_s - before_s, bearing_rad)
        if client.ids is None:
            return
        if self._mav is None:
            self._mav, self._found_s = codec(client.link.port, (client.ids[0], _ID)), self._now_s
        if self._beats.is_due(self._now_s):
            kind, state = mavlink.MAV_TYPE_GIMBAL, mavlink.MAV_STATE_ACTIVE
            self._mav.heartbeat_send(kind, mavlink.MAV_AUTOPILOT_INVALID, 0, 0, state)
            # PX4 passes none of our heartbeats on, so a program would not know whom to ask.
            for message in self._descriptions() if self._is_manager else ():
                self._mav.send(message)
        if self._reports.is_due(self._now_s):
            self._mav.send(self._attitude())

    @property
    def _is_manager(self) -> bool:
        return not self._is_managed and self._now_s - self._found_s > _MANAGER_WAIT_S

    def _hear(self, message: Message) -> None:
        if self._mav is None or getattr(message, "target_component", None) not in (0, _ID):
            return
        kind = message.get_type()
        if message.target_system not in (0, self._mav.srcSystem):
            return
        if kind == "GIMBAL_DEVICE_SET_ATTITUDE":
            self._is_managed |= _sender(message) == self._autopilot.client.ids
            self._take_attitude(message)
        elif kind == "GIMBAL_MANAGER_SET_ATTITUDE" and self._is_manager:
            self._take_attitude(message)
        elif kind == "GIMBAL_MANAGER_SET_PITCHYAW" and self._is_manager:
            rates_rad_s = message.pitch_rate, message.yaw_rate
            self._aim((message.pitch, message.yaw), rates_rad_s, message.flags)
        elif kind in ("COMMAND_LONG", "COMMAND_INT") and self._obeys(message):
            accepted = mavlink.MAV_RESULT_ACCEPTED
            self._mav.command_ack_send(message.command, accepted, 0, 0, *_sender(message))

    def _obeys(self, command: Message) -> bool:
        """Carry out a command, and return whether it was one for the gimbal."""
        if command.command == mavlink.MAV_CMD_REQUEST_MESSAGE:
            return self._answers(command)
        if not self._is_manager:
            return False
        values = [command.param1, command.param2, command.param3, command.param4]
        first, second, third, fourth = map(math.radians, values)
        is_long = command.get_type() == "COMMAND_LONG"
        flags, mode = (command.param5, command.param7) if is_long else (command.x, command.z)
        if command.command == mavlink.MAV_CMD_DO_GIMBAL_MANAGER_PITCHYAW:
            self._aim((first, second), (third, fourth), int(flags) if math.isfinite(flags) else 0)
        elif command.command == mavlink.MAV_CMD_DO_GIMBAL_MANAGER_CONFIGURE:
            self._configure(command)
        elif command.command != mavlink.MAV_CMD_DO_MOUNT_CONTROL:
            return False
        elif mode == mavlink.MAV_MOUNT_MODE_MAVLINK_TARGETING:
            self._gimbal.command((first, third))
        elif mode in (mavlink.MAV_MOUNT_MODE_RETRACT, mavlink.MAV_MOUNT_MODE_NEUTRAL):
            self._gimbal.go_neutral()
        else:
            return False
        return True

    def _answers(self, request: Message) -> bool:
        known = [*self._descriptions(), self._attitude()]
        answer = next((each for each in known if each.get_msgId() == request.param1), None)
        if answer:
            self._is_managed |= _sender(request) == self._autopilot.client.ids
            self._mav.send(answer)
        return answer is not None

    def _configure(self, command: Message) -> None:
        """Note who is in control. It is only reported: anybody's commands are obeyed."""
        wanted = command.param1, command.param2
        if wanted[0] == _SENDER:
            self._controller = _sender(command)
        elif wanted[0] == _RELEASE and self._controller == _sender(command):
            self._controller = 0, 0
        elif all(0 <= number < 256 for number in wanted):
            self._controller = int(wanted[0]), int(wanted[1])

    def _take_attitude(self, message: Message) -> None:
        rates_rad_s = message.angular_velocity_y, message.angular_velocity_z
        self._aim(_pitch_and_yaw_rad(message.q), rates_rad_s, message.flags)

    def _aim(
        self, angles_rad: tuple[float, float], rates_rad_s: tuple[float, float], flags: int
    ) -> None:
        if flags & _STOWED:
            self._gimbal.go_neutral()
            return
        is_locked = bool(flags & _LOCKED)
        is_from_north = bool(flags & _FROM_NORTH) or (is_locked and not flags & _FROM_NOSE)
        yaw_rad = angles_rad[1] + (is_locked - is_from_north) * self._gimbal.bearing_rad
        self._gimbal.command((angles_rad[0], yaw_rad), rates_rad_s, is_locked)

    def _descriptions(self) -> list[Message]:
        now_ms, names = round(self._now_s * 1000), (b"SkyTwin", b"Gimbal", b"")
        device = mavlink.MAVLink_gimbal_device_information_message(
            now_ms, *names, 0, 0, 0, _CAPABILITIES, 0, *_LIMITS_RAD
        )
        if not self._is_manager:
            return [device]
        return [
            mavlink.MAVLink_gimbal_manager_information_message(
                now_ms, _CAPABILITIES, _ID, *_LIMITS_RAD
            ),
            device,
            mavlink.MAVLink_gimbal_manager_status_message(
                now_ms, self._flags(), _ID, *self._controller, 0, 0
            ),
        ]

    def _flags(self) -> int:
        return int(_LEVEL | _FROM_NOSE | _LOCKED * self._gimbal.is_locked)

    def _attitude(self) -> Message:
        gimbal = self._gimbal
        turn = Rotation.from_euler("ZY", [gimbal.yaw_rad, gimbal.pitch_rad])
        return mavlink.MAVLink_gimbal_device_attitude_status_message(
            *(0, 0, round(self._now_s * 1000), self._flags(), turn.as_quat(scalar_first=True)),
            *[math.nan] * 3,
            failure_flags=0,
            delta_yaw=gimbal.bearing_rad,
            delta_yaw_velocity=math.nan,
        )


def _sender(message: Message) -> tuple[int, int]:
    return message.get_srcSystem(), message.get_srcComponent()


def _pitch_and_yaw_rad(wxyz: Sequence[float]) -> tuple[float, float]:
    """Return where an attitude points, or NaN if it is not given.

    In a look straight down or up, only the right-hand axis shows the yaw.
    """
    if not 0 < math.hypot(*wxyz) < math.inf:
        return math.nan, math.nan
    forward, right, _ = Rotation.from_quat(wxyz, scalar_first=True).as_matrix().T
    pitch_rad = math.atan2(-forward[2], math.hypot(*forward[:2]))
    north, east, _ = forward if abs(forward[2]) < 0.999 else (right[1], -right[0], 0)
    return pitch_rad, math.atan2(east, north)
