"""An ordinary MAVSDK program: take off, fly through some points in Offboard, and land.

It flies PX4 or ArduCopter, and knows nothing of SkyTwin. It needs `pip install "mavsdk>=4"`.

    skytwin sim --scene demo --start -14,40 --out flights --run "python mavsdk_route.py 0,-8"

Each point is NORTH,EAST in metres from the start. With 40,0 it flies into the clock tower.
"""

import argparse
import math
import time

from mavsdk import Autopilot, ComponentType, Configuration, Mavsdk
from mavsdk.plugins.action import Action
from mavsdk.plugins.offboard import Offboard, PositionNedYaw
from mavsdk.plugins.telemetry import Telemetry


def wait_until(condition, what, timeout_s=60):
    end_s = time.monotonic() + timeout_s
    while not condition():
        if time.monotonic() > end_s:
            raise TimeoutError(f"Gave up waiting for {what}.")
        time.sleep(0.05)


def fly(address, points_m, height_m=6.0):
    with Mavsdk(Configuration.create_with_component_type(ComponentType.GROUND_STATION)) as mavsdk:
        mavsdk.add_any_connection(address)
        drone = mavsdk.first_autopilot(10.0)
        if drone is None:
            raise ConnectionError(f"No autopilot was heard at {address}.")
        action, offboard, telemetry = Action(drone), Offboard(drone), Telemetry(drone)

        def go_to(north_m, east_m):
            def is_there():
                at = telemetry.position_velocity_ned().position
                here_m = at.north_m, at.east_m, -at.down_m
                return math.dist(here_m, (north_m, east_m, height_m)) < 0.5

            print(f"Flying to {north_m:g} m north, {east_m:g} m east")
            offboard.set_position_ned(PositionNedYaw(north_m, east_m, -height_m, 0.0))
            wait_until(is_there, "the aircraft to arrive")

        wait_until(lambda: telemetry.health().is_armable, "the preflight checks")
        action.arm()
        if drone.autopilot_type() == Autopilot.ARDUPILOT:  # Setpoints do not lift it off.
            action.takeoff()
            wait_until(lambda: telemetry.position_velocity_ned().position.down_m < -1, "lift-off")
        offboard.set_position_ned(PositionNedYaw(0.0, 0.0, -height_m, 0.0))
        offboard.start()
        for point_m in [(0, 0), *points_m]:
            go_to(*point_m)
        action.land()
        wait_until(lambda: not telemetry.armed(), "the landing")
        print("Landed")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("points", nargs="+", metavar="NORTH,EAST")
    parser.add_argument("--address", default="udpin://127.0.0.1:14540")
    given = parser.parse_args()
    fly(given.address, [tuple(map(float, point.split(","))) for point in given.points])
