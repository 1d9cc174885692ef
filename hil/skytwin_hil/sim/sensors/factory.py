"""Making the sensors that a vehicle's file asks for."""

from collections.abc import Iterator

import numpy as np

from skytwin_core.geometry.camera import Mount
from skytwin_core.geometry.local_frame import SOMEWHERE, SceneFromLocal
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.flight.cameras.faulty import camera_faults_of
from skytwin_hil.ros2.loading import load_rclpy
from skytwin_hil.sim.resolve import ResolvedSim
from skytwin_hil.sim.sensor import Sensor
from skytwin_hil.sim.sensors.companion import Companion, SensorModel
from skytwin_hil.sim.sensors.flow import CountedFlow, OpticalFlow
from skytwin_hil.sim.sensors.gimbal import SimulatedGimbal
from skytwin_hil.sim.sensors.gimbal_link import GimbalLink
from skytwin_hil.sim.sensors.odometry import FrdOdometry, VisualOdometry
from skytwin_hil.sim.sensors.parameters import sensor_parameters
from skytwin_hil.sim.sensors.ranges import ObstacleRing, Rangefinder
from skytwin_hil.sim.sensors.streams.camera import CameraStream
from skytwin_hil.sim.sensors.streams.feeds import Feeds
from skytwin_hil.sim.sensors.streams.lidar import Lidar
from skytwin_hil.sim.sensors.streams.stream import Stream
from skytwin_hil.sim.sensors.surfaces import Surfaces
from skytwin_hil.sim.sensors.topics import MotionTopics
from skytwin_hil.vehicles import settings_of
from skytwin_hil.vehicles.mavlink.sim.autopilot import SimAutopilot
from skytwin_hil.vehicles.sitl.sensor_settings import SensorSettings


def sensors_of(resolved: ResolvedSim) -> SensorSettings:
    """Return the vehicle's sensors. Raise if the scene or this computer lacks what one needs."""
    sensors = getattr(settings_of(resolved.spec.vehicle), "sensors", None) or SensorSettings()
    depth = any(camera.depth for camera in sensors.cameras)
    needs = {"sensors.obstacles": sensors.obstacles, "sensors.lidar": sensors.lidar, "depth": depth}
    if resolved.scene.mesh is None and (name := next(filter(needs.get, needs), None)):
        raise SkyTwinError(f"{resolved.scene.source}: `{name}` needs a mesh, and it has none.")
    if camera_faults_of(resolved.spec.vehicle) and not sensors.cameras:
        raise SkyTwinError("`camera` has faults, but `sensors.cameras` has no camera. Add one.")
    if sensors.topics:
        load_rclpy()
    return sensors


def make_sensors(
    sensors: SensorSettings, resolved: ResolvedSim, autopilot: SimAutopilot
) -> list[Sensor]:
    """Return the sensors, and give the autopilot the parameters that they need."""
    autopilot.parameters |= sensor_parameters(autopilot.name, sensors)
    spec, georeference = resolved.spec, resolved.scene.georeference or SOMEWHERE
    start = SceneFromLocal.at(np.array(autopilot.state.position_m), georeference)
    surfaces = Surfaces(resolved.scene.mesh, getattr(settings_of(spec.vehicle), "ground_z_m", None))
    gimbal = sensors.gimbal and SimulatedGimbal(sensors.gimbal.mount())
    usual = [camera.mount() for camera in sensors.cameras]

    def mounts() -> list[Mount]:
        turned = gimbal and gimbal.mount
        return [turned if turned and turned.name == each.name else each for each in usual]

    made: list[Sensor] = []
    streams: list[Stream] = [CameraStream(camera, sensors, spec) for camera in sensors.cameras]
    if models := list(_models(autopilot.name, sensors, surfaces, start, spec.seed)):
        made.append(Companion(autopilot, models))
    if gimbal:
        made.append(GimbalLink(autopilot, gimbal, start.turn_rad))
    if topics := sensors.topics:
        made.append(MotionTopics(autopilot.clock, topics, mounts, sensors.lidar))
        if sensors.lidar:
            streams.append(Lidar(sensors.lidar, topics, surfaces.ground_z_m, spec.seed))
    return [*made, Feeds(autopilot, streams, resolved.scene.source, mounts)]


def _models(
    autopilot: str, sensors: SensorSettings, surfaces: Surfaces, start: SceneFromLocal, seed: int
) -> Iterator[SensorModel]:
    is_copter = autopilot == "ArduCopter"
    if rangefinder := sensors.downward_range:
        yield Rangefinder(rangefinder, surfaces, seed)
    if sensors.obstacles:
        yield ObstacleRing(sensors.obstacles, surfaces, seed)
    if sensors.flow:
        yield (CountedFlow if is_copter else OpticalFlow)(sensors.flow, surfaces, seed)
    if sensors.odometry:
        yield (FrdOdometry if is_copter else VisualOdometry)(sensors.odometry, start, seed)
