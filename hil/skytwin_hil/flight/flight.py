"""The step loop of one episode, which `fly`, suites and Gymnasium environments all use."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

from typing_extensions import Self

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.flight.cameras.rig import CameraRig
from skytwin_hil.flight.cameras.twin import TwinCameras
from skytwin_hil.flight.collision import ContactDetector
from skytwin_hil.flight.episode_setup import EpisodeSetup, vehicle_context
from skytwin_hil.flight.recorder import FlightRecorder, decision_of, header_of
from skytwin_hil.flight.run_out import RunOutWatch
from skytwin_hil.flight.timing.latency import AnswerDelay, PolicyClock
from skytwin_hil.flight.timing.libraries import load_libraries
from skytwin_hil.flight.timing.pacing import with_usual_pacing
from skytwin_hil.interfaces import make_interface
from skytwin_hil.interfaces.base import Interface, SensorReadings
from skytwin_hil.vehicles import is_real, make_vehicle, settings_of
from skytwin_hil.vehicles.base import Vehicle, VehicleContext
from skytwin_hil.vehicles.errors import LAYERS, PolicyError
from skytwin_hil.vehicles.offboard.latency_monitor import LatencyMonitor
from skytwin_hil.vehicles.offboard.operator import Operator
from skytwin_hil.vehicles.setpoint_generator import TICK_S, AnswerLimit
from skytwin_hil.vehicles.types import ENDINGS, Move, Setpoint, VehicleState, leashed
from skytwin_replay.episode.config import FlightSpec
from skytwin_replay.episode.episode import Decision, Ending, Event
from skytwin_replay.episode.task import Task
from skytwin_scene.render import Renderer
from skytwin_scene.scene import Scene


class Flight:
    """One episode of a vehicle, an interface and cameras. With a path, it is recorded.

    Call `reset()` once, and then `step(action)` until `ending` is set.
    """

    def __init__(
        self,
        spec: FlightSpec,
        path: Path | None = None,
        *,
        scene: Scene,
        task: Task | EpisodeSetup,
        operator: Operator | None = None,
        renderer: Renderer | None = None,
    ) -> None:
        """Prepare a flight of the `scene` and `task` that the spec names.

        Flights can share a `renderer`. Without an `operator`, a real aircraft is refused.
        """
        load_libraries()
        self.spec = spec = with_usual_pacing(spec)
        self.path = path
        """The episode file. If that exists already, `reset` changes this to a free name."""
        self.scene = scene
        self._setup = EpisodeSetup.of(task) if isinstance(task, Task) else task
        self.task = self._setup.task
        self.interface = self._make_interface()

        prefix = self._setup.prefix
        *self._earlier, self.target = prefix.poses if prefix else (self._setup.start,)
        self._now = VehicleState(prefix.end_s if prefix else 0.0, self.target)
        self.ending: Ending | None = None
        if self.step_count >= self.interface.step_budget:
            raise SkyTwinError(
                f"The {spec.interface.kind} interface ends this task at step "
                f"{self.interface.step_budget}, so nothing is left to fly. Give an earlier --step."
            )

        twin = TwinCameras(self.scene, spec.lod_px, renderer)
        self._cameras = CameraRig(twin, spec, self.interface.mounts, self._setup.start)
        self._recorder = FlightRecorder(spec)
        self.is_real = is_real(spec.vehicle.kind)
        self.is_dry_run = bool(operator and operator.dry_run)
        self.listeners: list[Callable[[VehicleState | Event], None]] = []
        context = vehicle_context(spec, scene, self.task, self.target, self.interface.mounts)
        self._vehicle = self._make_vehicle(context, operator)
        self._delay = AnswerDelay(spec, self._vehicle, self.is_real)
        self.policy_clock = PolicyClock()
        self._observed = self._now
        safety = getattr(settings_of(spec.vehicle), "safety", None)
        self._latency = LatencyMonitor(safety.late_s) if isinstance(safety, AnswerLimit) else None
        if self._latency and self.is_real:
            self._cameras.on_rendered = self._latency.rendered
        self._last_event, self._has_begun = Event(0.0, "interrupted"), False
        self._closing = ExitStack()
        self._closing.callback(self._cameras.close)
        self._closing.callback(self._recorder.close)
        self._closing.callback(lambda: self._vehicle.close(self._recorder.path))
        self._closing.callback(self._wind_down)
        mesh = self.scene.mesh
        flies_on = self.is_dry_run or (self._vehicle.teleports and self.interface.ignores_contact)
        self._contacts = (
            ContactDetector(mesh, spec.body_radius_m) if mesh and not flies_on else None
        )

    @property
    def step_count(self) -> int:
        return len(self._earlier)

    @property
    def has_file(self) -> bool:
        return self._recorder.path is not None

    def preview(self) -> Any:
        """Return what the policy would see at the start. This tests the cameras before arming."""
        self._cameras.check(self._now, with_depth=bool(self.interface.settings.get("depth")))
        return self._observe()

    def reset(self) -> Any:
        """Go to the start, and return the first observation.

        A failure here leaves no file, unless a real aircraft has flown.
        """
        try:
            samples = iter(self._vehicle.start(self.target, self._now.t_s))
            # A branch's way to its start would fall inside the scored part.
            first = list(samples)[-1] if self._setup.prefix else next(samples)
            self._cameras.first = self._setup.first_capture(self.interface.mounts)
            if self.path:
                self.path = self._begin_file(self.path, first)
            self._record_samples(chain([first], samples))
            self._has_begun = self.ending is None and not self.is_dry_run
            if self._has_begun:
                self._recorder.step(self._now.t_s, self.step_count, self.target, self._now.t_s)
            return self.observe()
        except BaseException:
            self.discard()
            raise

    def step(self, action: Any, reply: str | None = None, took_s: float = 0.0) -> Any:
        """Fly an action, and return the next observation, or None if that ended the flight.

        `took_s` is how long the policy took for the action, on the `policy_clock`.
        """
        if self.ending is not None:
            raise SkyTwinError(f"This flight has ended ({self.ending}).")
        self._record_camera_news()
        self.poll()
        latency_s = self._delay.latency_s(took_s, self._now.t_s - self._observed.t_s)
        due_s = self._now.t_s + (0.0 if self.is_real else latency_s or 0.0)
        if not self._is_in_time(latency_s, due_s):
            return None if self.ending else self.observe()
        try:
            command = self.interface.interpret(action, self.step_count)
        except PolicyError as error:
            self.abort("policy_error", str(error), repr(action) if reply is None else reply)
            return None
        made = decision_of(command, self.step_count, self.target, reply, latency_s, self._observed)
        self._recorder.decision(self._now.t_s, made)
        self._wait_until(due_s)
        for number, move in enumerate(command.moves, start=1):
            if self.ending is None:
                self._fly(move, is_last=number == len(command.moves))
        if not command.moves and self.ending is None:
            self._finish("stop", "The policy stopped.")
        return None if self.ending else self.observe()

    def poll(self) -> None:
        """Record what a real aircraft has reported while the policy was thinking."""
        if self.ending is None and (samples := self._vehicle.meanwhile()):
            self._record_samples(self._until_contact(samples))

    def observe(self) -> Any:
        """Return the observation, or end the flight if a real camera has no fresh picture."""
        if self._cameras.real:
            try:
                self._cameras.real.take()
            except SkyTwinError as error:
                self.poll()
                self._record_event(Event(self._now.t_s, "link_lost", str(error), "link"))
                return None
            self.poll()  # It may have waited, and the pose must be that of the picture.
        self._cameras.advance(self._now)
        return self._observe()

    def _observe(self) -> Any:
        now, cameras, untimed = self._now, self._cameras, self.policy_clock.stopped_for
        self._observed = now
        if self._latency:
            self._latency.observed()
        images = cache(untimed(cameras.lazy_images(now, at_start=not self._earlier)))
        readings = SensorReadings(
            self.step_count,
            now.t_s,
            now.observed,
            now.velocity_m_s,
            cameras.for_policy(images, now),
            cameras.for_policy(cache(untimed(partial(cameras.depths_m, now))), now),
            untimed(cameras.first_image),
            tuple(self._earlier),
        )
        if cameras.real or (self.has_file and self.spec.frames == "all"):
            images()
        return self.interface.observe(readings)

    def abort(self, ending: Ending, text: str, reply: str | None = None) -> None:
        """End the episode now, for a reason that the caller gives."""
        self._record_camera_news()
        if reply is not None and self.ending is None:
            self._recorder.decision(self._now.t_s, Decision(self.step_count, None, reply))
        self._record_samples(self._delay.take_held())
        self._record_event(Event(self._now.t_s, ending, text, LAYERS.get(ending)))

    def discard(self) -> None:
        """Remove the file of a flight that could not begin."""
        if not self.is_real:
            self._recorder.discard()

    def close(self, why: str = "The flight was interrupted.") -> None:
        """End the episode if it is still running, stop the vehicle, and close the file."""
        with self._closing:
            self.abort("interrupted", why)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Exception):
            self.close(f"The flight failed: {error}")
        self.close()

    def _make_interface(self) -> Interface:
        return make_interface(self.spec.interface, self.task, self.scene)

    def _make_vehicle(self, context: VehicleContext, operator: Operator | None) -> Vehicle:
        return make_vehicle(self.spec.vehicle, context, operator)

    def _is_in_time(self, latency_s: float | None, due_s: float) -> bool:
        """Return whether the policy's answer may be flown. A late one is dropped."""
        late = self._latency and self._latency.if_late(due_s, None if self.is_real else latency_s)
        if late:
            self._wait_until(due_s)
            self._record_event(replace(late, t_s=self._now.t_s))
        return not late and self.ending is None

    def _wind_down(self) -> None:
        """Let the vehicle hold or land after the ending, and record what it reports meanwhile."""
        vehicle, ending = self._vehicle, self._last_event
        if self._has_begun and not vehicle.teleports:
            self._recorder.run_out(RunOutWatch(vehicle, ending, self.is_real).samples(self.target))
        else:
            self._recorder.run_out(vehicle.wind_down(ending))

    def _begin_file(self, path: Path, start: VehicleState) -> Path:
        first = self._cameras.first
        if self.spec.frames != "none":
            self._cameras.record = self._recorder.frame
        header = header_of(self.spec, self.scene, self._setup, self.interface)
        renderer = self._cameras.source.name
        facts = {"renderer": renderer, "first_image": "given" if first else "rendered"}
        watched = {} if self._vehicle.teleports else {"run_out": True}
        settings = header.settings | facts | watched | self._vehicle.facts
        header = replace(header, nominal_clock=self._vehicle.teleports, settings=settings)
        return self._recorder.open(path, header, start, first, self._setup.prefix)

    def _wait_until(self, due_s: float) -> None:
        """Let a simulated vehicle finish its step and then slow down, until an answer is due."""
        self._record_samples(self._delay.take_held())
        while self.ending is None and self._now.t_s < due_s - TICK_S / 2:
            if not (samples := self._vehicle.idle(self.target)):
                return
            self._record_samples(self._until_contact(samples))

    def _fly(self, move: Move, is_last: bool) -> None:
        """Fly one move of a command as one step, and end the episode if its steps are used up."""
        # Building on the last target, not on the vehicle, keeps lag from shortening the route.
        before = self._now.observed
        base = leashed(self.target, before.position_m, self.spec.leash_m)
        asked = move.target(self.target)
        self.target = asked if base is self.target else move.target(base)
        samples = self._vehicle.follow(Setpoint(self.target, move.duration_s))
        self.target = self._vehicle.allowed(self.target)
        flown = self._until_contact(samples)
        asks_next = is_last and self.step_count + 1 < self.interface.step_budget
        self._record_samples(self._delay.until_observation(flown) if asks_next else flown)
        self._earlier.append(before)
        self._recorder.step(self._now.t_s, self.step_count, asked, samples[-1].t_s)
        if self.ending is None and self.step_count >= self.interface.step_budget:
            self._finish("budget", f"All {self.step_count} steps were used.")

    def _finish(self, ending: Ending, text: str) -> None:
        self._record_samples(self._until_contact(self._vehicle.come_to_rest()))
        self._record_event(Event(self._now.t_s, ending, text))

    def _until_contact(self, samples: Sequence[VehicleState]) -> Sequence[VehicleState]:
        return self._contacts.until_contact(self._now, samples) if self._contacts else samples

    def _record_samples(self, samples: Iterable[VehicleState]) -> None:
        for sample in samples:
            self._now = sample
            self._recorder.sample(sample)
            self._notify(sample)
            for event in sample.events:
                self._record_event(event)
            if self.ending:
                return

    def _record_camera_news(self) -> None:
        for event in self._cameras.news():
            self._record_event(event)

    def _record_event(self, event: Event) -> None:
        if self.ending is not None:
            return
        if event.kind in ENDINGS:
            self._end(event)
        else:
            self._recorder.event(event)
        self._notify(event)

    def _end(self, event: Event) -> None:
        self._vehicle.halt()
        self.ending, self._last_event, self._cameras.record = ENDINGS[event.kind], event, None
        for each in [event, *(self._latency.tally(event.t_s) if self._latency else ())]:
            self._recorder.event(each)
        self._recorder.end(self._now.t_s, self.ending)

    def _notify(self, report: VehicleState | Event) -> None:
        for listener in self.listeners:
            listener(report)
