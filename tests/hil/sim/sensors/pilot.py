"""A user's program in a few verbs. It keeps the autopilot's time, so any speed will do."""

import math

from pymavlink.dialects.v20 import ardupilotmega as mavlink

from skytwin_hil.vehicles.mavlink.transport import LOOPBACK, UdpPort, wait_for

_POSITION_AND_YAW = 0x9F8
_SILENT_S = 10
_GUIDED = 4


class Pilot:
    def __init__(self, port):
        self._port = UdpPort((LOOPBACK, port), listens=True)
        self.mav = mavlink.MAVLink(self._port, 255, 190)
        self.mav.robust_parsing = True
        self.latest, self.now_s = {}, 0.0
        while "HEARTBEAT" not in self.latest or not self.now_s:
            self._listen()
        self.system = self.latest["HEARTBEAT"].get_srcSystem()
        # PX4 passes a gimbal's messages only to links on which it has heard somebody.
        self.mav.heartbeat_send(mavlink.MAV_TYPE_ONBOARD_CONTROLLER, 8, 0, 0, 4)

    @property
    def is_armed(self):
        return bool(self.latest["HEARTBEAT"].base_mode & mavlink.MAV_MODE_FLAG_SAFETY_ARMED)

    @property
    def is_arducopter(self):
        return self.latest["HEARTBEAT"].autopilot == mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA

    def command(self, number, *values, component=1):
        self.mav.command_long_send(self.system, component, number, 0, *[*values, *[0] * 7][:7])

    def wait(self, duration_s, each_time=lambda: None, until=lambda: False):
        end_s, due_s = self.now_s + duration_s, 0.0
        while self.now_s < end_s and not until():
            if self.now_s >= due_s:
                due_s = self.now_s + 0.1
                each_time()
            self._listen()

    def go(self, north_m, east_m, up_m):
        """Fly there, facing east."""
        motion = north_m, east_m, -up_m, *[0] * 6, math.pi / 2, 0
        self.mav.set_position_target_local_ned_send(
            0, self.system, 1, 1, _POSITION_AND_YAW, *motion
        )

    def take_off(self, up_m):
        """Climb in PX4's Offboard mode, which needs no GPS."""

        def engage():
            self.go(0, 0, up_m)
            self.command(mavlink.MAV_CMD_DO_SET_MODE, 1, 6)
            self.command(mavlink.MAV_CMD_COMPONENT_ARM_DISARM, 1)

        self.wait(0.5, lambda: self.go(0, 0, up_m))
        self.wait(20, engage, until=lambda: self.is_armed)
        height = lambda: -self.latest["LOCAL_POSITION_NED"].z  # noqa: E731
        self.wait(20, lambda: self.go(0, 0, up_m), until=lambda: height() > up_m - 0.3)

    def take_off_in_guided(self, up_m):
        def arm():
            self.command(mavlink.MAV_CMD_DO_SET_MODE, 1, _GUIDED)
            self.command(mavlink.MAV_CMD_COMPONENT_ARM_DISARM, 1)

        self.wait(30, arm, until=lambda: self.is_armed)
        self.command(mavlink.MAV_CMD_NAV_TAKEOFF, *[0] * 6, up_m)
        self.wait(8)

    def land(self):
        self.command(mavlink.MAV_CMD_NAV_LAND, *[math.nan] * 7)

    def push_stick(self, forward):
        self.mav.manual_control_send(self.system, round(1000 * forward), 0, 500, 0, 0)

    def gimbal_deg(self):
        """The pitch and the yaw that the gimbal last reported."""
        w, x, y, z = self.latest["GIMBAL_DEVICE_ATTITUDE_STATUS"].q
        return math.degrees(math.asin(2 * (w * y - z * x))), math.degrees(2 * math.atan2(z, w))

    def close(self):
        self._port.close()

    def _listen(self):
        if not wait_for(self._port, _SILENT_S):  # A crash has ended the simulation.
            assert self.now_s, "The autopilot never spoke."
            self.now_s = math.inf
        for message in self.mav.parse_buffer(self._port.read()) or ():
            kind = message.get_type()
            self._port.keep_peer()
            if kind != "HEARTBEAT" or message.get_srcComponent() == 1:
                self.latest[kind] = message
            if kind == "ATTITUDE":
                self.now_s = message.time_boot_ms / 1000
