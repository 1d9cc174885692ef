"""The `quadrotor` vehicle: the physics, flown by the built-in controller on simulated time."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from skytwin_core.geometry.transforms import Pose
from skytwin_core.utils.validation import validated
from skytwin_hil.vehicles.airframe import load_airframe, with_airframe_read
from skytwin_hil.vehicles.base import Vehicle, VehicleContext, VehicleKind
from skytwin_hil.vehicles.setpoint_generator import (
    PacingSettings,
    SetpointGenerator,
    TrajectorySetpoint,
)
from skytwin_hil.vehicles.sim.controller import Controller
from skytwin_hil.vehicles.sim.physics import Physics
from skytwin_hil.vehicles.sim.wind import Wind, WindSettings
from skytwin_hil.vehicles.types import Setpoint, VehicleState
from skytwin_replay.episode.episode import Event
from skytwin_scene.mesh.collision import Mesh

_STEP_S = 0.005


class Settings(PacingSettings):
    airframe: str | dict[str, Any] = "iris"
    wind: WindSettings = WindSettings()
    ground_z_m: float | None = None


def stored(settings: dict[str, Any], where: object) -> dict[str, Any]:
    return with_airframe_read(settings, validated(Settings, settings, where).airframe, where)


def make(settings: Settings, context: VehicleContext) -> Vehicle:
    return Quadrotor(settings, context.mesh, context.seed)


class Quadrotor(Vehicle):
    def __init__(self, settings: Settings, mesh: Mesh | None, seed: int) -> None:
        self._settings, self._airframe = settings, load_airframe(settings.airframe)
        wind = Wind(settings.wind, seed)
        self._physics = Physics(self._airframe, wind, mesh, settings.ground_z_m)
        self.facts = {}

    def start(self, pose: Pose, t_s: float) -> Sequence[VehicleState]:
        self._physics.hover(pose)
        self._controller = Controller(self._airframe, self._physics.state)
        self._generator = SetpointGenerator(self._settings, self._airframe.limits, pose, self._fly)
        self._start_s = t_s
        return [self._sample(pose, touched=False)]

    def follow(self, setpoint: Setpoint) -> Sequence[VehicleState]:
        return self._generator.follow(setpoint)

    def come_to_rest(self) -> Sequence[VehicleState]:
        return self._generator.come_to_rest()

    def _fly(self, setpoint: TrajectorySetpoint, duration_s: float) -> VehicleState:
        physics, touched = self._physics, False
        steps = max(round(duration_s / _STEP_S), 1)
        dt_s = duration_s / steps
        for _ in range(steps):
            physics.step(self._controller.commands(physics.state, setpoint, dt_s), dt_s)
            touched |= physics.touching
        return self._sample(setpoint.pose, touched)

    def _sample(self, sent: Pose, touched: bool) -> VehicleState:
        state, t_s = self._physics.state, round(self._start_s + self._physics.elapsed_s, 6)
        true = Pose(np.array(state.position_m), np.array(state.wxyz))
        # The flight's own sweep gets there first, unless its sphere is smaller than the airframe's
        # or the surface is the level ground.
        events = (Event(t_s, "contact", "The airframe struck a surface."),) if touched else ()
        return VehicleState(t_s, true, None, np.array(state.velocity_m_s), sent, events)


KIND = VehicleKind(real=False, make=make, settings=Settings, stored=stored)
