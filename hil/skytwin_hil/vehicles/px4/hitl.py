"""The `hitl` vehicle: a real PX4 board flies the twin's physics, on the wall clock."""

from collections import deque
from collections.abc import Callable
from typing import Any

from pymavlink.dialects.v20 import common as mavlink

from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.validation import validated
from skytwin_hil.vehicles.airframe import load_airframe, with_airframe_read
from skytwin_hil.vehicles.base import VehicleContext, VehicleKind
from skytwin_hil.vehicles.faults.schedule import FaultSchedule
from skytwin_hil.vehicles.faults.settings import VehicleFaults
from skytwin_hil.vehicles.mavlink.client import MavlinkClient
from skytwin_hil.vehicles.mavlink.connection import codec
from skytwin_hil.vehicles.mavlink.settings import MavlinkSettings
from skytwin_hil.vehicles.offboard.aircraft import Aircraft
from skytwin_hil.vehicles.offboard.rate import WallClock
from skytwin_hil.vehicles.px4.autopilot import Px4
from skytwin_hil.vehicles.px4.sim_sensors import (
    SIMULATOR_IDS,
    STEP_S,
    Px4World,
)

_CONTROLS = "HIL_ACTUATOR_CONTROLS"
_CONTROLS_LAST_S = 0.5
_MOST_STEPS_BEHIND = 50
_NOT_IN_HIL = (
    "The board is not in HIL mode, so arming would spin real motors. Choose PX4's HIL airframe "
    "(SYS_AUTOSTART 1001), reboot it, and take the propellers off."
)
_GPS_DELAYS_MS = ("EKF2_GPS_DELAY", "SENS_GPS0_DELAY")
"""PX4 has the first until 1.17, and the second from 1.18."""
_SIMULATES_ITSELF = 2
_USUAL_GPS_DELAY_MS = 110


class Settings(MavlinkSettings):
    simulator: bool = True
    airframe: str | dict[str, Any] = "iris"
    ground_z_m: float | None = None


def stored(settings: dict[str, Any], where: object) -> dict[str, Any]:
    checked = validated(Settings, settings, where)
    if checked.placement != "site":
        raise SkyTwinError("The twin is a HITL board's whole world, so give --placement site.")
    return with_airframe_read(settings, checked.airframe, where)


def make(settings: Settings, context: VehicleContext) -> Aircraft:
    calm = FaultSchedule(VehicleFaults(), context.seed)
    return HitlBoard(
        settings,
        Px4World(context, load_airframe(settings.airframe), calm, settings.ground_z_m),
    )


class HitlBoard(Px4):
    """A PX4 board in HIL mode. There is no lockstep: it stamps each sample on arrival."""

    def __init__(self, settings: Settings, world: Px4World) -> None:
        link = settings.link()
        client = MavlinkClient(link, _SensorClock(self._sense), [self.dialect], settings.system_id)
        super().__init__(client, settings.connect_s, settings.simulator)
        self.world = self.truth = world
        self._mav = _DelayedGps(codec(link.port, SIMULATOR_IDS), lambda: self.now_s)
        self._stepped_s: float | None = None

    def find(self) -> None:
        super().find()
        if not self._is_in_hil():
            raise SkyTwinError(_NOT_IN_HIL)
        client = self.client
        if client.parameters("SYS_HITL").get("SYS_HITL") == _SIMULATES_ITSELF:
            raise SkyTwinError(
                "The board simulates itself (SYS_HITL is 2), so the twin cannot be its world. "
                "Choose SYS_AUTOSTART 1001 and reboot it, or fly it with --vehicle mavlink."
            )
        delays_ms = client.parameters(*_GPS_DELAYS_MS, spare=1).values()
        self._mav.delay_s = max(delays_ms, default=_USUAL_GPS_DELAY_MS) / 1000
        self._stepped_s = self.now_s
        if not client.until(lambda: _CONTROLS in client.latest, self._connect_s):
            raise SkyTwinError(
                f"The board sends no {_CONTROLS}. PX4 exchanges HIL messages only on a link of "
                "over 5,000 B/s: use USB, or set that link's rate, such as MAV_0_RATE, to 0 at "
                "921600 baud. Its firmware must also include `pwm_out_sim`."
            )

    def refusals(self) -> list[str]:
        return super().refusals() if self._is_in_hil() else [_NOT_IN_HIL]

    def _is_in_hil(self) -> bool:
        return bool(self.client.latest["HEARTBEAT"].base_mode & mavlink.MAV_MODE_FLAG_HIL_ENABLED)

    def _sense(self) -> None:
        if self._stepped_s is None:
            return
        world, client, before = self.world, self.client, self.world.steps
        world.stop_motors()
        if _CONTROLS in client.latest and self.now_s - client.heard_s[_CONTROLS] < _CONTROLS_LAST_S:
            world.take_controls(client.latest[_CONTROLS].controls)
        self._stepped_s = max(self._stepped_s, self.now_s - _MOST_STEPS_BEHIND * STEP_S)
        while self._stepped_s + STEP_S / 2 <= self.now_s:
            self._stepped_s += STEP_S
            world.step()
        if world.steps > before:
            # On a board, the true state would be written over the estimator's.
            world.send_sensors(self._mav, before, with_truth=False)


class _DelayedGps:
    """An encoder that holds each GPS fix back for as long as the board's estimator expects."""

    def __init__(self, mav: Any, now_s: Callable[[], float]) -> None:
        self._mav, self._now_s = mav, now_s
        self._fixes: deque[tuple[float, tuple[int, ...]]] = deque()
        self.delay_s = 0.0

    def hil_gps_send(self, *fields: int) -> None:
        self._fixes.append((self._now_s() + self.delay_s, fields))

    def hil_sensor_send(self, *fields: float) -> None:
        while self._fixes and self._fixes[0][0] <= self._now_s():
            self._mav.hil_gps_send(*self._fixes.popleft()[1])
        self._mav.hil_sensor_send(*fields)


class _SensorClock(WallClock):
    def __init__(self, sense: Callable[[], None]) -> None:
        super().__init__()
        self._sense = sense

    def advance(self, duration_s: float, listen: Callable[[], None]) -> None:
        def exchange() -> None:
            listen()
            self._sense()

        self.beat(duration_s, STEP_S, exchange)


KIND = VehicleKind(real=True, make=make, settings=Settings, stored=stored)
