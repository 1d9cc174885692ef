"""Any ROS 2 node as the policy. To the node, the flight looks like a simulator."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from skytwin_hil.errors import PolicyError, PolicyStallError
from skytwin_hil.interfaces.native import Observation, Stop, Velocity, Waypoint
from skytwin_hil.motion import Sample
from skytwin_hil.policies.protocol import Answer, Privileged
from skytwin_hil.ros.node import PATIENCE_S, Node
from skytwin_hil.ros.simulator.broadcast import Broadcast
from skytwin_hil.ros.simulator.commands import Inbox
from skytwin_hil.ros.simulator.services import Services
from skytwin_hil.ros.simulator.steering import Steering
from skytwin_hil.spec import Part
from skytwin_replay.episode import Event
from skytwin_scene.errors import SkyTwinError

log = logging.getLogger("skytwin")

_Positive = Annotated[float, Field(gt=0)]


class Settings(BaseModel):
    """configs/policies/ros2.toml explains them."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    mode: Literal["free", "step"] = "free"
    namespace: Annotated[str, Field(pattern=r"^/?([A-Za-z_][A-Za-z0-9_]*(/|$))*$")] = "skytwin"
    remap: dict[str, str] = {}
    frame_prefix: Annotated[str, Field(pattern=r"^([A-Za-z][A-Za-z0-9_/]*)?$")] = ""
    repeat_s: Annotated[float, Field(ge=0.01)] = 1.0
    linger_s: Annotated[float, Field(ge=0)] = 2.0
    real_time_factor: Annotated[float, Field(ge=0.001)] = 1.0
    velocity_lasts_s: Annotated[float, Field(gt=0, le=5)] = 0.5
    speed_m_s: _Positive = 5.0
    yaw_rate_deg_s: _Positive = 90.0


def interface_for(settings: Settings) -> Part:
    return Part("native", {"depth": "auto"})


def make(settings: Settings, interface_kind: str) -> "Ros2":
    if interface_kind != "native":
        raise SkyTwinError(
            f"A ROS 2 node commands poses and velocities, which the {interface_kind} interface "
            "does not fly. It needs --interface native."
        )
    return Ros2(settings)


class Ros2:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._node = Node("skytwin", "/" + settings.namespace.strip("/"), settings.remap)
        self._news = threading.Event()
        # The flight reports on its own thread, perhaps while `act` repeats an observation.
        self._publishing = threading.RLock()
        self._episodes = 0
        self._ended_s: float | None = None
        self._closing = ExitStack()
        self._closing.callback(self._node.close)

    def start(self, observation: Observation, flight: Privileged) -> None:
        """Wait for the node's first command, so that its start-up costs no steps."""
        if not self._episodes:
            self._open(flight.is_real)
        self._begin(observation, flight)
        if flight.ending is None:
            self._await_first_command(observation)
        if flight.is_real:
            self._check_preview()
        self._announce("running")
        self._due_s = self._commanded_s = time.monotonic()

    def act(self, observation: Observation) -> Answer:
        stepping = self._settings.mode == "step"
        action = self._one_command(observation) if stepping else self._run_freely(observation)
        return Answer(Stop() if action is None or self._is_over() else action)

    def asks_for_another(self) -> bool:
        """A node that has just seen its episode end gets a moment in which to call reset."""
        if self._flight.is_real or self._ended_s is None:
            return False
        deadline_s = self._ended_s + self._settings.linger_s
        return self._wait(lambda: self._services.reset_asked, deadline_s)

    def close(self) -> None:
        self._ended_s = time.monotonic()
        self._news.set()
        with self._publishing:
            self._closing.close()

    def _open(self, is_real: bool) -> None:
        node, prefix, wake = self._node, self._settings.frame_prefix, self._news.set
        self._broadcast = Broadcast(node, prefix, is_real, self._settings.mode == "free")
        self._inbox = Inbox(node, prefix, wake)
        self._services = Services(node, is_real, wake)
        self._closing.callback(self._broadcast.deliver)
        self._closing.callback(self._services.close)

    def _begin(self, observation: Observation, flight: Privileged) -> None:
        settings = self._settings
        self._flight, self._ended_s, self._first_step = flight, None, flight.step_count
        self._episodes += 1
        self._shown: Observation | None = None
        step_s = flight.interface.settings["step_s"]
        self._steering = Steering(step_s, settings.speed_m_s, settings.yaw_rate_deg_s)
        self._forget_commands()
        self._services.stop_asked = False
        self._broadcast.begin(observation, flight.interface.mounts)
        self._announce("preview" if flight.is_real else "running")
        flight.watchers.append(self._watch)

    def _await_first_command(self, observation: Observation) -> None:
        limit_s = _just_within(self._flight.spec.warm_up_timeout_s)
        if self._await_command(observation, min(limit_s, PATIENCE_S)):
            return
        if limit_s > PATIENCE_S:
            log.warning("Waiting for a ROS 2 node. %s", self._inbox.why_silent(PATIENCE_S))
            if self._await_command(observation, limit_s - PATIENCE_S):
                return
        raise SkyTwinError(f"{self._inbox.why_silent(limit_s)} --warm-up sets how long to wait.")

    def _check_preview(self) -> None:
        """An answer to the preview shows that the node works. It is never flown."""
        heard = self._inbox.take()
        if heard is None or self._is_over():
            raise SkyTwinError("The ROS 2 node called stop before the aircraft was armed.")
        try:
            self._inbox.action(heard, self._broadcast.pose)
        except PolicyError as error:
            raise SkyTwinError(str(error)) from None
        self._forget_commands()
        self._shown = None

    def _one_command(self, observation: Observation) -> Waypoint | Velocity | None:
        if self._flight.is_real:
            self._inbox.clear()  # What has queued up was meant for somewhere else.
        limit_s = _just_within(self._flight.spec.policy_timeout_s)
        if not self._await_command(observation, limit_s):
            raise PolicyStallError(self._inbox.why_silent(limit_s))
        heard = self._inbox.take()
        self._inbox.spend(self._broadcast.take_stamps_ns())
        return self._inbox.action(heard, self._broadcast.pose) if heard else None

    def _run_freely(self, observation: Observation) -> Waypoint | Velocity:
        settings, steering, is_real = self._settings, self._steering, self._flight.is_real
        if is_real and self._shown is None:
            self._inbox.clear()  # These were sent before the aircraft had reached the start.
            self._commanded_s = time.monotonic()
        self._show(observation)
        if not is_real:
            due_s = self._due_s + steering.step_s / settings.real_time_factor
            self._due_s = max(due_s, time.monotonic())
            self._wait(self._is_over, self._due_s)
        while heard := self._inbox.take():
            self._commanded_s = heard.heard_s
            age_s = time.monotonic() - heard.heard_s if is_real else 0.0
            expires_s = observation.t_s + settings.velocity_lasts_s - age_s
            steering.obey(self._inbox.action(heard, self._broadcast.pose), expires_s)
        limit_s = self._flight.spec.policy_timeout_s
        if steering.is_holding and time.monotonic() - self._commanded_s > limit_s:
            raise PolicyStallError(self._inbox.why_silent(limit_s))
        return steering.step(observation.t_s, self._flight.target)

    def _await_command(self, observation: Observation, limit_s: float) -> bool:
        """False on silence. The observation is repeated, for a node that joins late or loses it."""
        deadline_s = time.monotonic() + limit_s
        self._show(observation)
        while True:
            repeat_at_s = time.monotonic() + self._settings.repeat_s
            if self._wait(self._has_news, min(repeat_at_s, deadline_s)):
                return True
            if repeat_at_s >= deadline_s:
                return False
            self._show(observation, again=True)

    def _has_news(self) -> bool:
        if self._flight.step_count == self._first_step and self._services.reset_asked:
            self._services.answer_resets(True, str(self._flight.path or ""))
        return self._is_over() or self._inbox.peek() is not None

    def _is_over(self) -> bool:
        has_moved = self._flight.step_count > self._first_step
        asked = self._services.stop_asked or (self._services.reset_asked and has_moved)
        return asked or self._ended_s is not None

    def _wait(self, condition: Callable[[], bool], deadline_s: float) -> bool:
        while not condition():
            if (left_s := deadline_s - time.monotonic()) <= 0:
                return False
            self._news.wait(left_s)
            self._news.clear()
        return True

    def _show(self, observation: Observation, again: bool = False) -> None:
        with self._publishing:
            if self._ended_s is None and (again or observation is not self._shown):
                self._shown = observation
                self._broadcast.observation(observation, again)

    def _forget_commands(self) -> None:
        self._inbox.spend(self._broadcast.take_stamps_ns())
        self._inbox.clear()

    def _watch(self, report: Sample | Event) -> None:
        with self._publishing:
            if self._ended_s is not None:
                return
            if isinstance(report, Sample):
                self._broadcast.add(report)
            elif report.kind != self._flight.ending:
                self._broadcast.event(report)
            else:
                self._announce("ended")
                self._broadcast.motion()
                self._broadcast.event(report)
                self._ended_s = time.monotonic()
                self._news.set()

    def _announce(self, state: Literal["preview", "running", "ended"]) -> None:
        flight = self._flight
        facts = {
            "number": self._episodes,
            "state": state,
            "ending": flight.ending,
            "file": flight.path and str(flight.path),
            "clock_offset_s": self._broadcast.offset_s,
        }
        with self._publishing:
            self._broadcast.episode(facts)


def _just_within(limit_s: float) -> float:
    """We can say why a wait was in vain, and the flight's own deadline cannot, so we go first."""
    return limit_s - min(1.0, limit_s / 5)
