"""The built-in autopilot's link: setpoints go up, telemetry comes down, and either can fail."""

from dataclasses import replace

from skytwin_hil.vehicles.faults.link import FaultyChannel
from skytwin_hil.vehicles.faults.schedule import FaultSchedule
from skytwin_hil.vehicles.setpoint_generator import TrajectorySetpoint
from skytwin_hil.vehicles.sim.dynamics import State
from skytwin_hil.vehicles.sim.estimator import pose_of
from skytwin_hil.vehicles.types import VehicleState
from skytwin_replay.episode.episode import Event

_GAP_S = 0.3
_LOSS_S = 1.0
"""The silence after which the autopilot holds where it is, for good. It is PX4's default."""


class Radio:
    """Carries setpoints to the controller. The last one to arrive stays in force."""

    def __init__(self, faults: FaultSchedule, first: TrajectorySetpoint) -> None:
        self._clock, self._is_perfect = faults.time_s, not faults.has("link")
        self._up: FaultyChannel[TrajectorySetpoint] = FaultyChannel(faults, 0)
        self._down: FaultyChannel[VehicleState] = FaultyChannel(faults, 1)
        self._in_force, self._heard_s, self._is_lost = first, 0.0, False
        self._telemetry: VehicleState | None = None
        self._news: list[tuple[str, str]] = []

    def send(self, setpoint: TrajectorySetpoint) -> None:
        if self._is_perfect:
            self._in_force = setpoint
        elif not self._is_lost:
            self._up.send(setpoint)

    def setpoint(self, believed: State) -> TrajectorySetpoint:
        """Return the setpoint that the controller has now."""
        if self._is_perfect or self._is_lost:
            return self._in_force
        now_s = self._clock()
        silent_s = now_s - self._heard_s
        while arrived := self._up.receive():
            self._in_force, self._heard_s = arrived, now_s
        if silent_s > _LOSS_S:
            self._is_lost = True
            self._in_force = TrajectorySetpoint(believed.position_m, pose_of(believed).yaw_rad)
            text = (
                f"No setpoint arrived for {_LOSS_S:.1f} s, so the autopilot's failsafe took over."
            )
            self._news.append(("link_lost", text))
        elif silent_s > _GAP_S and self._heard_s == now_s:
            self._news.append(("link_gap", f"No setpoint arrived for {silent_s:.1f} s."))
        return self._in_force

    def received(self, sample: VehicleState) -> VehicleState:
        """Return the sample with the latest estimate to have come down, and the link's events."""
        if self._is_perfect:
            return sample
        self._down.send(sample)
        heard = self._telemetry or sample
        while arrived := self._down.receive():
            heard = arrived
        news, self._news, self._telemetry = self._news, [], heard
        return replace(
            sample,
            estimated=heard.observed,
            velocity_m_s=heard.velocity_m_s,
            age_s=sample.t_s - heard.t_s,
            events=(*sample.events, *(Event(sample.t_s, *each, "link") for each in news)),
        )
