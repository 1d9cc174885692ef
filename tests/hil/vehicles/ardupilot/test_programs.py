"""What `sim` does for a user's program or mission on ArduCopter."""

import math
import socket
from contextlib import ExitStack, closing

from skytwin_hil.vehicles.ardupilot.sitl.observed import mission_items
from skytwin_hil.vehicles.faults.schedule import FaultSchedule
from skytwin_hil.vehicles.faults.settings import VehicleFaults
from skytwin_hil.vehicles.mavlink.sim.relay import TcpRelay
from skytwin_replay.episode.mission import Mission, MissionItem
from tests.hil.vehicles.in_process import ends


def test_a_tcp_port_serves_one_program_after_another():
    ours, autopilot = ends()
    with ExitStack() as stack:
        server = socket.create_server(("127.0.0.1", 0))
        relay = stack.enter_context(
            closing(TcpRelay(ours, server, FaultSchedule(VehicleFaults(), 0)))
        )
        for word in (b"first", b"second"):
            autopilot.write(b"unheard")
            relay.pump()
            with socket.create_connection(server.getsockname(), timeout=5) as program:
                program.sendall(word)
                while not autopilot.incoming:
                    relay.pump()
                autopilot.write(autopilot.read().upper())
                relay.pump()
                assert program.recv(100) == word.upper()


def test_home_is_item_0_and_a_jump_still_leads_to_the_same_item():
    take_off = MissionItem(22, 3, (0, 0, 0, math.nan), math.nan, math.nan, 5)
    waypoint = MissionItem(16, 3, (0, 0, 0, 0), 47.1, 8.1, 5)
    jump = MissionItem(177, 2, (1, 3, 0, 0), 0, 0, 0)
    items = mission_items(Mission((take_off, waypoint, jump), (47.0, 8.0, 400.0)))
    assert (items[0].latitude_deg, items[0].altitude_m) == (47, 400)
    assert items[1] == MissionItem(22, 3, (0, 0, 0, 0), 0, 0, 5)
    assert items[int(items[3].params[0])] == waypoint
