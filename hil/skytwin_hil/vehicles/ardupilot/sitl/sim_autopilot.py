"""ArduCopter SITL under `skytwin sim`. SkyTwin serves its usual ports, on this computer only."""

import socket
from contextlib import ExitStack, suppress

from skytwin_hil.vehicles.ardupilot.sitl.launch import SERIAL_PORTS
from skytwin_hil.vehicles.ardupilot.sitl.observed import ObservedCopter
from skytwin_hil.vehicles.ardupilot.sitl.simulation import CopterSitl, Settings
from skytwin_hil.vehicles.base import VehicleContext
from skytwin_hil.vehicles.errors import BusyError
from skytwin_hil.vehicles.mavlink.sim.autopilot import SimLaunch
from skytwin_hil.vehicles.mavlink.sim.relay import Relay, TcpRelay
from skytwin_hil.vehicles.mavlink.transport import LOOPBACK, UdpPort
from skytwin_hil.vehicles.sitl.sim_autopilot import SitlSim
from skytwin_replay.episode.mission import Mission

_PROGRAM, _GROUND_STATION, _TCP_PORTS = 14540, 14550, (5760, 5762)
"""With SkyTwin's own, these are all of the five links that every build has."""
_TOLD_PROGRAM = 14700
"""Plus the instance, for a program that is told its port. No PX4 sends there."""
_INSTANCES, _TCP_STRIDE = 20, 10
_STREAMS = ("RAW_SENS", "EXT_STAT", "RC_CHAN", "POSITION", "EXTRA1", "EXTRA2", "EXTRA3")
_STREAM_HZ = 4.0
"""What MAVProxy asks for, which is what a program on a UDP port usually gets unasked."""
_MAVLINK_2 = 2
_TIMEOUTS_S = {"GUID_TIMEOUT": 3.0, "FS_GCS_TIMEOUT": 5.0}
"""Its defaults. A program keeps the wall clock's pace, so these grow with the speed."""


class CopterSim(SitlSim):
    name = "ArduCopter"
    _sitl: CopterSitl

    def __init__(self, settings: Settings, context: VehicleContext, launch: SimLaunch) -> None:
        sitl = CopterSitl(settings, context)
        sitl.aircraft_type = ObservedCopter
        sitl.own_parameters["BATT_MONITOR"] = 4
        for name, usual_s in _TIMEOUTS_S.items():
            sitl.own_parameters[name] = round(usual_s * max(launch.speed, 1), 2)
        super().__init__(sitl)
        self._needs_usual_port = launch.needs_usual_port

    def launch(self) -> None:
        instance, servers = self._claim()
        self.port = _PROGRAM if self._needs_usual_port else _TOLD_PROGRAM + instance
        udp_ports = [self.port] if instance else [self.port, _GROUND_STATION]
        links = [_FirstPeer() for _ in (*udp_ports, *servers)]
        relays: list[Relay | TcpRelay] = [
            *(Relay(link, port, self.faults) for link, port in zip(links, udp_ports, strict=False)),
            *(TcpRelay(links[-1 - n], server, self.faults) for n, server in enumerate(servers)),
        ]
        for relay in relays:
            self._sitl.closing.callback(relay.close)
            self.clock.listeners.append(relay.pump)
        for link in range(1, len(links) + 1):
            self.parameters[f"SERIAL{SERIAL_PORTS[link]}_PROTOCOL"] = _MAVLINK_2
        for link in range(1, len(udp_ports) + 1):
            self.parameters |= {f"SR{link}_{stream}": _STREAM_HZ for stream in _STREAMS}
        self._sitl.other_link_ports = [link.number for link in links]
        super().launch()

    def fly_mission(self, mission: Mission) -> None:
        assert isinstance(self._sitl.aircraft, ObservedCopter)
        self._sitl.aircraft.fly_mission(mission)

    def _claim(self) -> tuple[int, list[socket.socket]]:
        """Return the first instance whose TCP ports are free, and servers on those."""
        for instance in range(1 if self._needs_usual_port else _INSTANCES):
            with ExitStack() as trial, suppress(OSError):
                ports = (port + _TCP_STRIDE * instance for port in _TCP_PORTS)
                servers = [trial.enter_context(socket.create_server((LOOPBACK, p))) for p in ports]
                trial.pop_all()
                return instance, servers
        raise BusyError(
            f"ArduCopter's TCP ports, from {_TCP_PORTS[0]} on, are in use. Stop the other one."
        )


class _FirstPeer(UdpPort):
    """Our end of one of ArduCopter's links, on a free port."""

    def __init__(self) -> None:
        super().__init__((LOOPBACK, 0), listens=True)

    def read(self) -> bytes:
        data = super().read()
        self.keep_peer()
        return data
