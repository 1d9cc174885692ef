"""Flights over real DDS, each with its own stand-in and namespace, all at once."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from skytwin import SkyTwinError
from skytwin_replay.episode.mcap.reader import read_recording
from skytwin_scene.load import open_scene
from tests.fakes.ros2.bench import STAND_INS, vehicle
from tests.fakes.ros2.serving import finish, serve
from tests.hil.vehicles.aircraft import Obliging, fly_on, on_earth

PATIENT = {"stale_s": 2, "lost_s": 10, "late_s": 60, "jump_m": 5}
"""On a busy test machine, anything may be late."""
LIGHT = {
    "mavros": {"parameters": {"COM_OF_LOSS_T": 5.0}, "yaw_deg": 10},
    "dji": {
        "yaw_deg": 10,
        "rates_hz": dict.fromkeys(("position_fused", "attitude", "velocity_ground_fused"), 25)
        | dict.fromkeys(("control_mode", "rc"), 25)
        | dict.fromkeys(("flight_status", "display_mode", "rc_connection_status"), 5)
        | {"height_above_ground": 5},
    },
}
"""The stand-ins' options for such a machine."""


@dataclass
class Trip:
    kind: str
    task: object
    policy: object = None
    settings: dict = field(default_factory=dict)
    options: dict = field(default_factory=dict)
    answers: tuple = ("arm",)
    frames: str = "none"


class Trips:
    """They begin when this is made."""

    def __init__(self, ros, scene, folder, trips):
        self._stand_ins = [
            ros.spawn(serve, STAND_INS[trip.kind], f"/drone{n}", **LIGHT[trip.kind] | trip.options)
            for n, trip in enumerate(trips)
        ]
        for stand_in in self._stand_ins:
            stand_in.wait_for("serving")
        self._flying = ros.spawn(_fly_all, scene.source, folder, trips)

    def outcomes(self, timeout_s=300):
        """For each: its episode, diagnosis and stand-in's record; or None, its error and that."""
        flown = self._flying.result(timeout_s)
        return [
            (path and read_recording(path), verdict, finish(stand_in))
            for (path, verdict), stand_in in zip(flown, self._stand_ins, strict=True)
        ]


def _fly_all(source, folder, trips):
    def fly(number, trip):
        usual = {"connect": f"drone{number}", "connect_s": 60, "safety": PATIENT}
        settings, path = vehicle(trip.kind, **usual | trip.settings), folder / f"ros-{number}.mcap"
        flight = trip.task, path, trip.policy, Obliging(*trip.answers)
        try:
            _, result = fly_on(settings, on_earth(open_scene(source)), *flight, frames=trip.frames)
        except SkyTwinError as error:
            return None, str(error)
        return path, result.diagnosis

    with ThreadPoolExecutor(len(trips)) as pool:
        return list(pool.map(fly, range(len(trips)), trips))
