"""SkyTwin's side of each test of `--policy ros2`. It starts at (10, 0, 5), facing the wall."""

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.flight.episode_setup import EpisodeSetup
from skytwin_hil.flight.options import vehicle_config
from skytwin_hil.flight.resolve import ResolvedFlight
from skytwin_hil.flight.runner import fly_series
from skytwin_replay.episode.config import ComponentConfig, FlightSpec
from tests.hil.vehicles.aircraft import FENCE, Obliging
from tests.support.scenes.yard import route_task, write_yard

EYE = {"name": "eye", "width": 32, "height": 24, "pitch_deg": -20, "yaw_deg": 10}
TASK = route_task([(10, y, 5) for y in range(5)], kind="traversal")


def simulate(folder, settings, vehicle="kinematic", camera=None, operator=None, **spec):
    """It returns the files, in order."""
    scene, policy = (
        write_yard(folder / "yard"),
        ComponentConfig("ros2", {"repeat_s": 0.1} | settings),
    )
    cameras = [EYE | {"offset_body_m": (0.3, 0.1, -0.1)} | (camera or {})]
    interface = ComponentConfig(
        "native", {"cameras": cameras, "depth": "auto", "step_budget": 5000}
    )
    parts = {"interface": interface, "vehicle": vehicle_config(vehicle)}
    spec = FlightSpec(scene.source, TASK.kind, policy=policy, **parts, **spec)
    resolved = ResolvedFlight("wall", spec, scene, EpisodeSetup.of(TASK), operator)
    return [flight.path for flight in fly_series([resolved], folder)]


def fly_an_aircraft(folder, settings):
    """It returns the files or the refusal, and what the operator was asked."""
    from tests.fakes.px4 import Options, flying

    operator, options = Obliging("arm"), Options(quick=True, parameters={"COM_OBL_RC_ACT": 5})
    with flying("udp", options) as autopilot:
        url = autopilot.url
        vehicle = {"kind": "mavlink", "connect": url, "placement": "virtual", "fence": FENCE}
        vehicle["simulator"] = True
        try:
            outcome = simulate(
                folder, settings, vehicle | {"safety": {"late_s": 30}}, None, operator
            )
        except SkyTwinError as error:
            outcome = str(error)
    return outcome, operator.asked
