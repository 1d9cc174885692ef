"""An aircraft in its world: motor commands in; state, specific force and body rates out.

It holds no controller, so SkyTwin's own and a real autopilot fly the same thing.
"""

import math
from collections.abc import Sequence

import numpy as np

from skytwin_core.geometry.transforms import Pose, wxyz_from_matrix
from skytwin_core.utils.arrays import Floats, Vec3, vec3
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.vehicles.airframe import GRAVITY_M_S2, Airframe
from skytwin_hil.vehicles.sim.dynamics import Body, State, advance, wrench_of
from skytwin_hil.vehicles.sim.vectors import UP, ZERO, vec4
from skytwin_hil.vehicles.sim.wind import Wind
from skytwin_scene.mesh.collision import Mesh

LONGEST_STEP_S = 0.01
"""Contact is too stiff for longer ones."""


class Physics:
    """A multirotor's rigid-body simulation. Begin with `hover`, `rest` or `place`, then `step`.

    `ground_z_m` adds an endless level ground, as well as the mesh or in its place.
    """

    state: State
    elapsed_s: float
    touching: bool
    """Whether it was against a surface during the last step."""

    def __init__(
        self,
        airframe: Airframe,
        wind: Wind,
        mesh: Mesh | None = None,
        ground_z_m: float | None = None,
    ) -> None:
        self._airframe, self._body = airframe, Body.of(airframe)
        self._effects = np.ascontiguousarray(airframe.effects * airframe.max_thrust_n)
        self._wind, self._mesh, self._ground_z_m = wind, mesh, ground_z_m

    def place(self, state: State) -> None:
        self.state, self.elapsed_s, self.touching = state, 0.0, False
        self._clear_around_m, self._clear_m = state.position_m, 0.0
        self._commanded_s = self._throttle_since_s = 0.0

    def hover(self, pose: Pose) -> None:
        """Start at rest in the air, leaning into the wind, with the motors holding it there."""
        airframe, wind_m_s = self._airframe, np.array(self._wind_m_s(0.0))
        drag_n = (airframe.drag_n_s_m + airframe.drag_n_s2_m2 * math.hypot(*wind_m_s)) * wind_m_s
        force_n = np.array([0, 0, airframe.mass_kg * GRAVITY_M_S2]) - drag_n
        total_n = math.hypot(*force_n)
        axes = _axes(force_n / total_n, pose.yaw_rad)
        commands = airframe.balanced_thrusts_n(total_n) / airframe.max_thrust_n
        wrench = wrench_of(self._effects, commands)
        wxyz, felt_m_s2 = vec4(wxyz_from_matrix(axes)), vec3(GRAVITY_M_S2 * axes[2])
        self.place(State(vec3(pose.position_m), ZERO, wxyz, ZERO, felt_m_s2, wrench))

    def rest(self, above: Pose) -> None:
        """Start on whatever lies straight below a pose, with the motors off."""
        x, y, z = vec3(above.position_m)
        heights_m = [] if self._ground_z_m is None else [self._ground_z_m]
        if self._mesh is not None:
            heights_m.append(
                z - float(self._mesh.cast(above.position_m[None], -np.array(UP))[0][0])
            )
        surface_z_m = max(heights_m, default=-math.inf)
        if math.isinf(surface_z_m):
            raise SkyTwinError(
                f"There is nothing to stand on below ({x:.1f}, {y:.1f}, {z:.1f}). "
                "Start above the mesh, or set the vehicle's `ground_z_m`."
            )
        off = (0.0, 0.0, 0.0, 0.0)
        wxyz = vec4(Pose.level(above.position_m, above.yaw_rad).wxyz)
        self.place(State((x, y, surface_z_m + self._body.radius_m), ZERO, wxyz, ZERO, ZERO, off))
        # Let it sink into the contact spring, so that the first sample already reads 1 g.
        for _ in range(100):
            self.step([0.0] * len(self._airframe.rotors), LONGEST_STEP_S)
        self.elapsed_s = 0.0

    def take_throttle(self) -> float | None:
        """Return the motors' mean command since the last call, if any time has passed."""
        took_s, commanded_s = self.elapsed_s - self._throttle_since_s, self._commanded_s
        self._commanded_s, self._throttle_since_s = 0.0, self.elapsed_s
        return min(max(commanded_s / took_s, 0.0), 1.0) if took_s > 0 else None

    def step(self, commands: Sequence[float] | Floats, dt_s: float) -> State:
        """Advance by `dt_s`. Commands are from 0 to 1, in the order of the airframe's rotors."""
        shares = np.asarray(commands, dtype=float)
        total = sum(shares.tolist())
        is_whole = len(shares) == self._effects.shape[1] and math.isfinite(total)
        if not (0 < dt_s <= LONGEST_STEP_S and is_whole):
            raise ValueError(f"Cannot step {dt_s} s with the motors at {commands}.")
        gap_m, normal = self._nearest(dt_s)
        wind_m_s = self._wind_m_s(self.elapsed_s + dt_s / 2)
        wanted = wrench_of(self._effects, shares)
        self.state = advance(self._body, self.state, wanted, wind_m_s, gap_m, normal, dt_s)
        self.elapsed_s += dt_s
        self._commanded_s += total / len(shares) * dt_s
        self.touching = gap_m < self._body.radius_m
        return self.state

    def _wind_m_s(self, elapsed_s: float) -> Vec3:
        return self._wind.at(elapsed_s)

    def _nearest(self, dt_s: float) -> tuple[float, Vec3]:
        """Return the distance to the nearest surface, if one is within reach, and its normal."""
        position_m = self.state.position_m
        gap_m = math.inf if self._ground_z_m is None else position_m[2] - self._ground_z_m
        reach_m = self._body.radius_m + math.hypot(*self.state.velocity_m_s) * dt_s
        # One query clears a whole ball of air, so most steps need none.
        clear_m = self._clear_m - math.dist(position_m, self._clear_around_m)
        if self._mesh is None or clear_m > reach_m:
            return gap_m, UP
        (distance_m,), faces, (point_m,) = self._mesh.closest(np.array([position_m]))
        self._clear_around_m, self._clear_m = position_m, float(distance_m)
        if distance_m >= gap_m:
            return gap_m, UP
        if distance_m < 1e-9:
            return 0.0, vec3(self._mesh.normals(faces)[0])
        return float(distance_m), vec3((position_m - point_m) / distance_m)


def _axes(up: Floats, yaw_rad: float) -> Floats:
    """Return the body's axes, as columns."""
    forward = np.cross([-math.sin(yaw_rad), math.cos(yaw_rad), 0], up)
    forward /= np.linalg.norm(forward)
    return np.column_stack([forward, np.cross(up, forward), up])
