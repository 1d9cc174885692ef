"""Appending a flight to its episode file."""

import os
import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from skytwin_core.geometry.camera import Mount
from skytwin_core.geometry.transforms import Pose
from skytwin_core.utils.arrays import Image
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.validation import plain
from skytwin_replay.episode.episode import Decision, Ending, Event
from skytwin_replay.episode.mcap import messages, schema
from skytwin_replay.episode.mcap.writer import MessageWriter

FLUSH_PERIOD_S = 0.5
HEARTBEAT_S = 30.0
"""An open file's time is renewed this often, so a viewer can tell silence from a killed flight."""
_MAX_WAITING = 256
"""Few enough to write in half a second, so that a flight that is killed loses no more than one."""


class Recorder:
    """Appends a flight to its episode file while it flies.

    A thread of its own encodes and writes, so the file is flushed even while a policy hangs.
    """

    def __init__(self, path: Path, header: schema.EpisodeHeader) -> None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = path.open("xb")
        except OSError as error:
            raise SkyTwinError(f"{path}: cannot record here: {error.strerror}.") from error
        self.path = path
        self._writer = MessageWriter(self._file)
        # Unlike Queue and Event, these hold no lock that a Ctrl-C could leave locked.
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._wake: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._failure: Exception | None = None
        self._thread = threading.Thread(target=self._run, name="recorder", daemon=True)
        self._thread.start()
        self._jobs.put(partial(self._write_opening, header))

    def pose(
        self,
        track: schema.TrackName,
        t_s: float,
        pose: Pose,
        *,
        valid: bool = True,
        reset: bool = False,
    ) -> None:
        self._put(schema.TRACK_TOPICS[track], t_s, partial(messages.pose_message, t_s, pose))
        if reset or not valid:
            self._json(schema.MARK, t_s, plain(schema.PoseFlags(track, valid, reset)))

    def throttle(self, t_s: float, share: float) -> None:
        self._put(schema.THROTTLE, t_s, partial(messages.number_message, share))

    def step(self, t_s: float, number: int) -> None:
        self._json(schema.STEP, t_s, {"step": number})

    def decision(self, t_s: float, decision: Decision) -> None:
        self._json(schema.DECISION, t_s, plain(decision))

    def frame(self, t_s: float, camera: str, image: Image, aimed: Mount | None = None) -> None:
        """Record a picture. `aimed` is its camera as a gimbal had turned it."""
        # A copy, because the policy may change the pixels before they are encoded.
        make = partial(messages.image_message, t_s, camera, image.copy())
        self._put(schema.frames_topic(camera), t_s, make)
        if aimed:
            self._json(schema.AIM, t_s, plain(schema.FrameAim(aimed.pitch_deg, aimed.yaw_deg)))
        # A core is idle while the policy thinks, so this is the time to encode.
        self._wake.put(None)

    def event(self, event: Event) -> None:
        self._json(schema.EVENT, event.t_s, plain(event))

    def end(self, t_s: float, ending: Ending) -> None:
        """End the scored part. A landing may still be recorded after it."""
        self._json(schema.END, t_s, plain(schema.End(t_s, ending)))

    def close(self) -> None:
        self._jobs.put(None)
        self._wake.put(None)
        self._thread.join()
        self._raise_failure()

    def _json(self, topic: str, t_s: float, value: Any) -> None:
        self._put(topic, t_s, partial(messages.text_message, value))

    def _put(self, topic: str, t_s: float, make: Callable[[], Any]) -> None:
        self._raise_failure()
        self._jobs.put(partial(self._write, topic, t_s, make))
        # Waking the thread costs more than a small message does, so those are left to gather.
        if self._jobs.qsize() >= _MAX_WAITING // 2 and self._wake.empty():
            self._wake.put(None)
        while self._jobs.qsize() >= _MAX_WAITING and self._thread.is_alive():
            time.sleep(0.001)

    def _raise_failure(self) -> None:
        if self._failure:
            raise SkyTwinError(f"{self.path}: recording failed: {self._failure}") from self._failure

    def _run(self) -> None:
        closing = False
        while not closing:
            try:
                closing = self._write_until(time.monotonic() + FLUSH_PERIOD_S)
                if closing and not self._failure:
                    self._writer.finish()
                elif not self._failure:
                    self._writer.flush()
                self._file.flush()
                self._beat()
            except Exception as error:
                # Jobs are still taken and dropped, so that the flight never blocks on the queue.
                self._failure = self._failure or error
        with suppress(OSError):
            self._file.close()

    def _beat(self) -> None:
        with suppress(OSError):
            if time.time() - os.fstat(self._file.fileno()).st_mtime > HEARTBEAT_S:
                os.utime(self.path)

    def _write_until(self, deadline_s: float) -> bool:
        """Write what is queued until the deadline, and return whether `close` was called."""
        while (left_s := deadline_s - time.monotonic()) > 0:
            if self._jobs.empty():
                with suppress(queue.Empty):
                    self._wake.get(timeout=left_s)
            for _ in range(self._jobs.qsize()):
                job = self._jobs.get()
                if job is None:
                    return True
                if not self._failure:
                    job()
        return False

    def _write_opening(self, header: schema.EpisodeHeader) -> None:
        for topic, message in messages.opening(header):
            self._writer.write(topic, 0.0, message)

    def _write(self, topic: str, t_s: float, make: Callable[[], Any]) -> None:
        self._writer.write(topic, t_s, make())
