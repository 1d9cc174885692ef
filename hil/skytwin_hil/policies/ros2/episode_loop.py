"""One episode with a ROS 2 node: when observations are published, and which command is flown."""

import logging
import threading
import time
from typing import Literal

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.interfaces.native import Observation, Stop, Velocity, Waypoint
from skytwin_hil.policies.base import FlightAccess
from skytwin_hil.policies.ros2.endpoints import Endpoints
from skytwin_hil.policies.ros2.free_run import CommandFollower
from skytwin_hil.policies.ros2.settings import Settings
from skytwin_hil.vehicles.errors import ServerError
from skytwin_hil.vehicles.types import VehicleState
from skytwin_replay.episode.episode import Event

log = logging.getLogger("skytwin")

_DISCOVERY_S = 5.0
"""Nodes take up to about three seconds to find each other."""

_Action = Waypoint | Velocity | Stop


class EpisodeLoop:
    """Publishes one episode's observations, and returns the node's commands as actions."""

    def __init__(
        self, endpoints: Endpoints, settings: Settings, flight: FlightAccess, number: int
    ) -> None:
        self._endpoints = endpoints
        self._settings = settings
        self._flight = flight
        self._number = number
        self._publishers = endpoints.publishers
        self._commands = endpoints.commands
        self._services = endpoints.services
        self._follower = CommandFollower(
            flight.interface.settings["step_s"], settings.speed_m_s, settings.yaw_rate_deg_s
        )
        self._first_step = flight.step_count
        # The flight reports on its own thread, perhaps while ours repeats an observation.
        self._publishing = threading.RLock()
        self._published: Observation | None = None
        self._in_preview = flight.is_real
        self._ended_s: float | None = None

    def begin(self, observation: Observation, called_s: float) -> None:
        """Wait for the node's first command, so that its start-up costs no steps."""
        self._forget_commands()
        self._services.stop_asked = False
        self._publishers.begin(observation, self._flight.interface.mounts)
        self._announce("preview" if self._in_preview else "running")
        self._flight.listeners.append(self._on_report)
        self._await_first_command(observation, called_s)
        if self._in_preview:
            self._check_preview(observation)
        self._due_s = self._commanded_s = time.monotonic()

    def action(self, observation: Observation) -> _Action:
        """Publish the observation, and return the action to fly next."""
        if self._in_preview:
            # Whatever came before the aircraft had reached the start is never flown.
            self._in_preview, self._commanded_s = False, time.monotonic()
            self._forget_commands()
            self._announce("running")
        stepping = self._settings.mode == "step"
        action = self._one_command(observation) if stepping else self._run_freely(observation)
        return Stop() if self._is_over() else action

    def awaits_reset(self) -> bool:
        """Return whether the node asks for a reset. It gets a moment after the ending to ask."""
        if self._flight.is_real or self._ended_s is None:
            return False
        deadline_s = self._ended_s + self._settings.linger_s
        return self._endpoints.wait(lambda: self._services.reset_asked, deadline_s)

    def end(self) -> None:
        """Stop publishing, and wake any call that is still waiting."""
        with self._publishing:
            self._ended_s = self._ended_s or time.monotonic()
        self._endpoints.wake()

    def _await_first_command(self, observation: Observation, since_s: float) -> None:
        limit_s = _slightly_shorter(self._flight.spec.warm_up_timeout_s)
        if self._await_command(observation, since_s + min(limit_s, _DISCOVERY_S)):
            return
        if limit_s > _DISCOVERY_S:
            log.warning("Waiting for a ROS 2 node. %s", self._commands.why_silent(_DISCOVERY_S))
            if self._await_command(observation, since_s + limit_s):
                return
        raise SkyTwinError(f"{self._commands.why_silent(limit_s)} --warm-up sets how long to wait.")

    def _check_preview(self, observation: Observation) -> None:
        """Check, before arming, that the node's first command could be flown."""
        command = self._commands.take()
        if command is None or self._is_over():
            raise SkyTwinError("The ROS 2 node called stop before the aircraft was armed.")
        self._commands.action(command, observation)

    def _one_command(self, observation: Observation) -> _Action:
        if self._flight.is_real:
            self._commands.clear()  # What has queued up was meant for somewhere else.
        limit_s = _slightly_shorter(self._flight.spec.policy_timeout_s)
        if not self._await_command(observation, time.monotonic() + limit_s):
            raise ServerError(self._commands.why_silent(limit_s))
        command = self._commands.take()
        self._commands.expire(self._publishers.take_stamps_ns())
        return self._commands.action(command, observation) if command else Stop()

    def _run_freely(self, observation: Observation) -> _Action:
        settings, follower, is_real = self._settings, self._follower, self._flight.is_real
        self._publish(observation)
        if not is_real:
            due_s = self._due_s + follower.step_s / settings.real_time_factor
            self._due_s = max(due_s, time.monotonic())
            self._endpoints.wait(self._is_over, self._due_s)
        while command := self._commands.take():
            self._commanded_s = command.heard_s
            age_s = time.monotonic() - command.heard_s if is_real else 0.0
            expires_s = observation.t_s + settings.velocity_lasts_s - age_s
            follower.set_command(self._commands.action(command, observation), expires_s)
        limit_s = self._flight.spec.policy_timeout_s
        if follower.is_holding and time.monotonic() - self._commanded_s > limit_s:
            raise ServerError(self._commands.why_silent(limit_s))
        return follower.step(observation.t_s, self._flight.target)

    def _await_command(self, observation: Observation, deadline_s: float) -> bool:
        """Publish the observation, and return whether a command came before the deadline.

        The observation is repeated, for a node that joins late or loses it.
        """
        self._publish(observation)
        while True:
            repeat_at_s = time.monotonic() + self._settings.repeat_s
            if self._endpoints.wait(self._has_input, min(repeat_at_s, deadline_s)):
                return True
            if repeat_at_s >= deadline_s:
                return False
            self._publish(observation, again=True)

    def _has_input(self) -> bool:
        if not self._has_moved and self._ended_s is None:  # Standing at the start is being reset.
            self._services.answer_resets(True, str(self._flight.path))
        return self._is_over() or self._commands.peek() is not None

    def _is_over(self) -> bool:
        asked = self._services.stop_asked or (self._services.reset_asked and self._has_moved)
        return asked or self._ended_s is not None

    @property
    def _has_moved(self) -> bool:
        return self._flight.step_count > self._first_step

    def _forget_commands(self) -> None:
        self._commands.expire(self._publishers.take_stamps_ns())
        self._commands.clear()

    def _publish(self, observation: Observation, again: bool = False) -> None:
        with self._publishing:
            if self._ended_s is None and (again or observation is not self._published):
                self._published = observation
                self._publishers.observation(observation, again)

    def _on_report(self, report: VehicleState | Event) -> None:
        with self._publishing:
            if isinstance(report, VehicleState):
                self._publishers.add(report)
            elif report.kind != self._flight.ending:
                self._publishers.event(report)
            else:
                self._announce("ended")
                self._publishers.ending(report)
                self.end()

    def _announce(self, state: Literal["preview", "running", "ended"]) -> None:
        facts = {
            "number": self._number,
            "state": state,
            "ending": self._flight.ending,
            "file": None if state == "preview" else str(self._flight.path),
            "clock_offset_s": self._publishers.offset_s,
        }
        with self._publishing:
            self._publishers.episode(facts)


def _slightly_shorter(limit_s: float) -> float:
    """Return a slightly shorter limit, so that our error, which says why, comes first."""
    return limit_s - min(2.0, limit_s / 5)
