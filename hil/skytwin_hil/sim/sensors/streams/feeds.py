"""The simulation's side of the streams: it asks for frames, and never waits for one."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace

from skytwin_core.geometry.camera import Mount
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.flight.cameras.twin import Capture
from skytwin_hil.sim.sensor import Sensor
from skytwin_hil.sim.sensors.sampling import Period
from skytwin_hil.sim.sensors.streams.stream import FrameReport, Stream, StreamRequest
from skytwin_hil.vehicles.faults.schedule import changes_of
from skytwin_hil.vehicles.mavlink.sim.autopilot import SimAutopilot
from skytwin_hil.vehicles.offboard.process.channel import Failed
from skytwin_hil.vehicles.offboard.process.handle import ChildProcess
from skytwin_hil.vehicles.sim.estimator import pose_of
from skytwin_hil.vehicles.types import VehicleState
from skytwin_replay.episode.episode import Event
from skytwin_replay.episode.sim import FRAMES, FrameCount

_WORKER = "skytwin_hil.sim.sensors.streams.worker"
_LEAVING_S = 2.0


class Feed:
    """One stream's process, and the count of its frames."""

    def __init__(self, stream: Stream, scene: str, trial: StreamRequest) -> None:
        self.name, self.period = stream.name, Period(stream.rate_hz)
        self.process = ChildProcess(_WORKER)
        self.process.send((stream, scene, trial))
        self._has_failed = False
        self.reset(trial.t_s)

    def reset(self, now_s: float) -> None:
        """Begin the count anew, and keep no picture from before this moment."""
        self._since_s, self._sent, self._dropped = now_s, 0, 0
        self._counted_s: deque[float] = deque()

    def ask(self, request: StreamRequest, counts: bool) -> None:
        self.process.send(request)
        if counts:
            self._counted_s.append(request.t_s)

    def receive(self, timeout_s: float | None = 0) -> FrameReport | None:
        """Return the next report, if one has come. If the process has failed, raise once."""
        report = None if self._has_failed else self.process.receive(timeout_s)
        if report is None or isinstance(report, FrameReport):
            return report
        self._has_failed = True
        cause = report.text if isinstance(report, Failed) else "Its process has died."
        raise SkyTwinError(f"The sensor `{self.name}` failed. {cause}")

    def take_captures(self) -> list[Capture]:
        captures = []
        while report := self.receive():
            while self._counted_s and self._counted_s[0] <= report.t_s:
                is_sent = self._counted_s.popleft() == report.t_s
                self._sent, self._dropped = self._sent + is_sent, self._dropped + (not is_sent)
            if report.kept and report.t_s >= self._since_s:
                captures.append(report.kept)
        return captures

    @property
    def count(self) -> FrameCount:
        """The frames so far. One may be under way and the newest is next, so two are left out."""
        dropped = self._dropped + max(len(self._counted_s) - 2, 0)
        return FrameCount(self._sent + dropped, dropped)


class Feeds(Sensor):
    """All the streams of a simulation."""

    def __init__(
        self,
        autopilot: SimAutopilot,
        streams: Sequence[Stream],
        scene: str,
        mounts: Callable[[], Sequence[Mount]],
    ) -> None:
        self._autopilot, self._streams, self._scene, self._mounts = (
            autopilot,
            streams,
            scene,
            mounts,
        )
        self._feeds: list[Feed] = []
        self._untold = changes_of("camera", autopilot.faults.settings.camera)
        self._is_ready = False

    def start(self) -> None:
        for stream in self._streams:
            self._feeds.append(Feed(stream, self._scene, self._request(stream.name)))
        for feed in self._feeds:
            feed.receive(None)

    def observe(self, sample: VehicleState) -> None:
        self._is_ready = True  # The first report comes once the autopilot has booted.

    def tick(self) -> None:
        clock = self._autopilot.clock
        for feed in self._feeds if self._is_ready else ():
            if feed.period.is_due(clock.now_s):
                # Once the program has ended, time runs as fast as it can, and no frame is missed.
                feed.ask(self._request(feed.name), counts=clock.speed is not None)

    def begin_episode(self) -> None:
        for feed in self._feeds:
            feed.reset(self._autopilot.clock.now_s)

    def take_records(self, is_last: bool) -> list[Capture | Event]:
        now_s, fault_s = self._autopilot.clock.now_s, self._autopilot.faults.time_s()
        records: list[Capture | Event] = []
        for feed in self._feeds:
            records += feed.take_captures()
            records += [Event(now_s, FRAMES, feed.count.text(feed.name))] if is_last else []
        if self._untold and self._untold[0].t_s <= fault_s:
            records.append(replace(self._untold.pop(0), t_s=now_s))
        return records

    def close(self) -> None:
        for feed in self._feeds:
            feed.process.stop(_LEAVING_S)

    def _request(self, name: str) -> StreamRequest:
        autopilot = self._autopilot
        mount = next((mount for mount in self._mounts() if mount.name == name), None)
        times_s = autopilot.clock.now_s, time.monotonic(), autopilot.faults.time_s()
        return StreamRequest(*times_s, pose_of(autopilot.state), mount)
