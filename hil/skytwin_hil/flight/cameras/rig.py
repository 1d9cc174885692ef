"""The pictures of one flight: where they come from, and which of them are kept."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from skytwin_core.geometry.camera import Mount
from skytwin_core.geometry.transforms import Pose
from skytwin_core.utils.arrays import Floats, Image
from skytwin_hil.flight.cameras.faulty import FaultyCameras, camera_faults_of
from skytwin_hil.flight.cameras.ros2 import real_camera
from skytwin_hil.flight.cameras.twin import CameraSource, Capture, TwinCameras
from skytwin_hil.vehicles.types import VehicleState
from skytwin_replay.episode.config import FlightSpec
from skytwin_replay.episode.episode import Event

_Read = TypeVar("_Read")


class CameraRig:
    """The cameras of one flight. It passes each image that is to be recorded to `record`."""

    def __init__(
        self, twin: TwinCameras, spec: FlightSpec, mounts: Sequence[Mount], start: Pose
    ) -> None:
        self._mounts, self._start = mounts, start
        self.real = real_camera(spec.vehicle, twin, mounts)
        faults = camera_faults_of(spec.vehicle)
        self._faulty = FaultyCameras(twin, faults, mounts, spec.seed) if faults else None
        self.source: CameraSource = self.real or self._faulty or twin
        self.first: Capture | None = None
        self.record: Callable[[Capture], None] | None = None
        self.on_rendered: Callable[[float], None] = lambda took_s: None
        self._latest: VehicleState | None = None

    def check(self, now: VehicleState, with_depth: bool) -> None:
        """Take one image from each camera, so that a fault or a compilation comes early."""
        if self.real:
            self.real.take()
            self.real.twin_view(now)
        self.source.capture(self._mounts, now)
        if with_depth:
            self.depths_m(now)

    def advance(self, now: VehicleState) -> None:
        """Move any injected faults on to a new observation."""
        if self._faulty:
            self._faulty.advance(now)

    def for_policy(self, read: Callable[[], _Read], now: VehicleState) -> Callable[[], _Read]:
        """Return `read`, made to note that the policy has had this moment's faulty pictures."""

        def noted() -> _Read:
            pictures = read()
            if self._faulty:
                self._faulty.note_given(now)
            return pictures

        return noted

    def news(self) -> list[Event]:
        """Return the events of injected faults since the last call."""
        return self._faulty.news() if self._faulty else []

    def lazy_images(self, now: VehicleState, at_start: bool) -> Callable[[], dict[str, Image]]:
        """Return a function that gives the images of this moment. It renders only when called."""
        self._latest = now
        return lambda: self._images(now, at_start)

    def depths_m(self, now: VehicleState) -> dict[str, Floats]:
        return self.source.depths_m(self._mounts, now)

    def first_image(self) -> Image:
        """Return the first camera's image at step 0."""
        if self.first is None:
            (self.first,) = self.source.capture(self._mounts[:1], VehicleState(0.0, self._start))
        return self.first.image.copy()

    def close(self) -> None:
        if self.real:
            self.real.close()

    def _images(self, when: VehicleState, at_start: bool) -> dict[str, Image]:
        began_s, record = time.monotonic(), self.record
        captures = self.source.capture(self._mounts, when)
        twins = self.real.twin_view(when) if self.real and record else []
        self.on_rendered(time.monotonic() - began_s)
        # Frames stay in order of time, even if a policy looks back at an old observation.
        if record and when is self._latest:
            for capture in captures + twins:
                record(capture)
        if captures and at_start and self.first is None:
            self.first = replace(captures[0], image=captures[0].image.copy())
        return {capture.camera: capture.image for capture in captures}
