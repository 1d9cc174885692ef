"""The `quadrotor` vehicle: the physics, flown by the built-in controller on simulated time."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from skytwin_core.geometry.transforms import Pose
from skytwin_core.utils.arrays import vec3
from skytwin_core.utils.validation import validated
from skytwin_hil.vehicles.airframe import load_airframe, with_airframe_read
from skytwin_hil.vehicles.base import Vehicle, VehicleContext, VehicleKind
from skytwin_hil.vehicles.faults.schedule import FaultSchedule
from skytwin_hil.vehicles.faults.settings import VehicleFaults
from skytwin_hil.vehicles.setpoint_generator import (
    AnswerLimit,
    PacingSettings,
    SetpointGenerator,
    TrajectorySetpoint,
)
from skytwin_hil.vehicles.sim.controller import Controller
from skytwin_hil.vehicles.sim.estimator import Estimator, check_sensors, pose_of
from skytwin_hil.vehicles.sim.faulty_physics import FaultyPhysics, check_motors
from skytwin_hil.vehicles.sim.radio import Radio
from skytwin_hil.vehicles.types import WITHOUT_BRAKING, Setpoint, VehicleState
from skytwin_replay.episode.episode import Event
from skytwin_scene.mesh.collision import Mesh

_STEP_S = 0.005


class Settings(PacingSettings, VehicleFaults):
    airframe: str | dict[str, Any] = "iris"
    ground_z_m: float | None = None
    safety: AnswerLimit = AnswerLimit()


def stored(settings: dict[str, Any], where: object) -> dict[str, Any]:
    checked = validated(Settings, settings, where)
    check_sensors(checked, where)
    check_motors(checked, load_airframe(checked.airframe, where), where)
    return with_airframe_read(settings, checked.airframe, where)


def make(settings: Settings, context: VehicleContext) -> Vehicle:
    return Quadrotor(settings, context.mesh, context.seed)


class Quadrotor(Vehicle):
    failsafe_pause_s = 0.0

    def __init__(self, settings: Settings, mesh: Mesh | None, seed: int) -> None:
        self._settings, self._airframe = settings, load_airframe(settings.airframe)
        self._faults = FaultSchedule(settings, seed)
        self._physics = FaultyPhysics(self._airframe, self._faults, mesh, settings.ground_z_m)
        self._estimator = Estimator(self._faults)
        self._latest: VehicleState | None = None
        self.facts = {}

    def start(self, pose: Pose, t_s: float) -> Sequence[VehicleState]:
        self._physics.hover(pose)
        self._controller = Controller(self._airframe, self._physics.state)
        self._generator = SetpointGenerator(self._settings, self._airframe.limits, pose, self._fly)
        self._radio = Radio(self._faults, TrajectorySetpoint(vec3(pose.position_m), pose.yaw_rad))
        self._faults.begin(lambda: self._physics.elapsed_s)
        self._start_s = t_s
        return [self._sample(pose, touched=False)]

    def follow(self, setpoint: Setpoint) -> Sequence[VehicleState]:
        return self._generator.follow(setpoint)

    def come_to_rest(self) -> Sequence[VehicleState]:
        return self._generator.come_to_rest()

    def idle(self, target: Pose) -> Sequence[VehicleState]:
        return self._generator.pause()

    def wind_down(self, ending: Event) -> Sequence[VehicleState]:
        if ending.kind not in WITHOUT_BRAKING and self._latest:
            self._generator.stop_at(self._latest.observed)
        return ()

    def _fly(self, setpoint: TrajectorySetpoint, duration_s: float) -> VehicleState:
        physics, touched = self._physics, False
        steps = max(round(duration_s / _STEP_S), 1)
        dt_s = duration_s / steps
        self._radio.send(setpoint)
        for _ in range(steps):
            believed = self._estimator.believed(physics.state)
            commands = self._controller.commands(believed, self._radio.setpoint(believed), dt_s)
            physics.step(commands, dt_s)
            touched |= physics.touching
        return self._sample(setpoint.pose, touched)

    def _sample(self, sent: Pose, touched: bool) -> VehicleState:
        state, t_s = self._physics.state, round(self._start_s + self._physics.elapsed_s, 6)
        self._estimator.sense(state)
        estimated = None if self._estimator.is_exact else pose_of(self._estimator.believed(state))
        # The flight's own sweep gets there first, unless its sphere is smaller than the airframe's
        # or the surface is the level ground.
        events = (Event(t_s, "contact", "The airframe struck a surface."),) if touched else ()
        sample = VehicleState(
            t_s,
            pose_of(state),
            estimated,
            np.array(state.velocity_m_s),
            sent,
            events=(*self._faults.events(t_s), *events),
            throttle=self._physics.take_throttle(),
        )
        self._latest = self._radio.received(sample)
        return self._latest


KIND = VehicleKind(real=False, make=make, settings=Settings, stored=stored)
