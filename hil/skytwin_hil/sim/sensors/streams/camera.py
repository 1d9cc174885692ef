"""A camera's stream: video, ROS 2 images and depth, and the frames that the episode keeps."""

from contextlib import ExitStack
from functools import cache, partial

from skytwin_hil.flight.cameras.faulty import FaultyCameras, camera_faults_of
from skytwin_hil.flight.cameras.twin import Capture, TwinCameras
from skytwin_hil.policies.ros2.topics import Topics
from skytwin_hil.sim.sensors.sampling import Period
from skytwin_hil.sim.sensors.streams.stream import Stream, StreamRequest
from skytwin_hil.sim.sensors.topics import open_topics, stamp_ns
from skytwin_hil.vehicles.sitl.sensor_settings import SensorSettings, SimCameraSettings
from skytwin_hil.vehicles.types import VehicleState
from skytwin_replay.episode.config import FlightSpec
from skytwin_scene.scene import Scene


class CameraStream(Stream):
    """Draws a picture only if the video, a subscriber or the episode takes it."""

    def __init__(
        self, camera: SimCameraSettings, sensors: SensorSettings, spec: FlightSpec
    ) -> None:
        self._camera, self._sensors, self._spec = camera, sensors, spec
        self.name, self.rate_hz = camera.name, camera.rate_hz
        self._keeping = Period(0 if spec.frames == "none" else camera.kept_hz)

    def open(self, scene: Scene, trial: StreamRequest, closing: ExitStack) -> None:
        from skytwin_hil.sim.sensors.streams.video import VideoSender

        camera, sensors, spec = self._camera, self._sensors, self._spec
        self._twin = twin = TwinCameras(scene, spec.lod_px)
        mounts, faults = [each.mount() for each in sensors.cameras], camera_faults_of(spec.vehicle)
        self._faulty = faults and FaultyCameras(twin, faults, mounts, spec.seed)
        self._topics: Topics | None = None
        self._video: VideoSender | None = None
        if sensors.topics:
            self._topics = open_topics(self.name, sensors.topics, closing)
        if port := sensors.video_ports.get(self.name):
            lens = camera.mount().intrinsics
            self._video = VideoSender(port, lens, camera.rate_hz, camera.bitrate_kbit_s)
            closing.callback(self._video.close)
        twin.capture([camera.mount()], VehicleState(0.0, trial.body))
        if camera.depth and twin.has_depth:
            twin.depths_m([camera.mount()], VehicleState(0.0, trial.body))

    def send(self, request: StreamRequest) -> Capture | None:
        assert request.mount
        mount, now = request.mount, VehicleState(request.fault_s, request.body)
        faulty = self._faulty if request.fault_s >= 0 else None
        if faulty and faulty.loses(mount, now):
            return None
        clean = partial(self._twin.capture, [mount], now)
        image = cache(lambda: faulty.image(mount, now) if faulty else clean()[0].image)
        if self._video:
            self._video.send(image(), request.wall_s)
        if topics := self._topics:
            when_ns = stamp_ns(request.t_s)
            topics.picture(mount, when_ns, image)
            if self._camera.depth:
                aimed = [faulty.aimed(mount, now) if faulty else mount]
                depths_m = partial(self._twin.depths_m, aimed, now)
                topics.depth(mount, when_ns, lambda: depths_m()[self.name])
        if not self._keeping.is_due(request.t_s):
            return None
        return Capture(request.t_s, self.name, image(), mount if self._camera.gimbal else None)
