"""An ordinary pymavlink program: take off, fly through some points, and land.

It flies PX4 in Offboard or ArduCopter in Guided, and knows nothing of SkyTwin.

    skytwin sim --scene demo --start -14,40 --out flights --run "python pymavlink_route.py 0,-8"

Each point is NORTH,EAST in metres from the start. With 40,0 it flies into the clock tower.
"""

import argparse
import math

from pymavlink import mavutil
from pymavlink.mavutil import mavlink

HEIGHT_M = 6.0
POSITION_ONLY = 0xDF8
OFFBOARD, GUIDED = 6, 4


def fly(port, points_m):
    link = mavutil.mavlink_connection(f"udpin:127.0.0.1:{port}")
    is_px4 = link.wait_heartbeat().autopilot == mavlink.MAV_AUTOPILOT_PX4
    autopilot = link.target_system, 1

    def command(number, *parameters):
        link.mav.command_long_send(*autopilot, number, 0, *parameters, *[0] * (7 - len(parameters)))

    def position():
        at = link.recv_match(type="LOCAL_POSITION_NED", blocking=True, timeout=10)
        if at is None:
            raise ConnectionError("The autopilot has fallen silent.")
        return at

    def steer(north_m, east_m):
        """Answer the next position with a setpoint, and return the distance between them."""
        at = position()
        target_m = north_m, east_m, -HEIGHT_M
        link.mav.set_position_target_local_ned_send(
            0, *autopilot, mavlink.MAV_FRAME_LOCAL_NED, POSITION_ONLY, *target_m, *[0] * 8
        )
        return math.dist((at.x, at.y, at.z), target_m)

    while not link.motors_armed():
        for _ in range(30 if is_px4 else 4):  # PX4 wants a stream of setpoints before Offboard.
            steer(0, 0)
        command(mavlink.MAV_CMD_DO_SET_MODE, 1, OFFBOARD if is_px4 else GUIDED)
        command(mavlink.MAV_CMD_COMPONENT_ARM_DISARM, 1)
    if not is_px4:  # Setpoints do not lift ArduCopter off, and one would cancel its take-off.
        command(mavlink.MAV_CMD_NAV_TAKEOFF, 0, 0, 0, 0, 0, 0, HEIGHT_M)
        while position().z > -HEIGHT_M / 2:
            pass
    for north_m, east_m in [(0, 0), *points_m]:
        print(f"Flying to {north_m:g} m north, {east_m:g} m east")
        while steer(north_m, east_m) > 0.5:
            pass
    command(mavlink.MAV_CMD_NAV_LAND, 0, 0, 0, *[math.nan] * 4)
    link.motors_disarmed_wait()
    print("Landed")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("points", nargs="+", metavar="NORTH,EAST")
    parser.add_argument("--port", default=14540)
    given = parser.parse_args()
    fly(given.port, [tuple(map(float, point.split(","))) for point in given.points])
