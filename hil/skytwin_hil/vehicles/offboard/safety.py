"""The safety checks of a flight on the wall clock. All of it is in the scene frame."""

import math
from collections import deque
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from skytwin_core.utils.arrays import Floats
from skytwin_hil.vehicles.offboard.failsafes import LossReaction
from skytwin_hil.vehicles.offboard.settings import Fence, Safety
from skytwin_hil.vehicles.offboard.telemetry_monitor import TelemetryMonitor
from skytwin_hil.vehicles.types import VehicleState
from skytwin_replay.episode.episode import Layer
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.mesh.swept_sphere import Contact, sweep

Phase = Literal["lift", "transit", "task"]

_USABLE_ROOM = 2 / 3
"""Of the way to the fence. An aircraft that is slowing down overshoots its setpoint by the rest."""
_REACTION_S = 0.2
_BEHIND_M, _BEHIND_S, _LEAST_PROGRESS_M = 0.8, 3.0, 0.4
_ASTRAY_M, _ASTRAY_S = 4.0, 1.2
_OVER_SHARE, _OVER_M_S, _OVER_S = 0.1, 0.2, 0.5
"""By how much, and for how long, a controller's corrections may exceed a limit of speed."""


@dataclass(frozen=True)
class Cylinder:
    """A fence, placed in the scene."""

    centre_m: tuple[float, float]
    radius_m: float
    floor_z_m: float
    ceiling_z_m: float

    @staticmethod
    def of(fence: Fence, take_off_m: Floats) -> "Cylinder":
        x, y, z = take_off_m.tolist()
        return Cylinder((x, y), fence.radius_m, z + fence.floor_m, z + fence.ceiling_m)

    def shrunk(self, by_m: float) -> "Cylinder":
        """Return the cylinder with a margin taken off every side."""
        by_m = min(by_m, self.radius_m / 2, (self.ceiling_z_m - self.floor_z_m) / 4)
        return Cylinder(
            self.centre_m, self.radius_m - by_m, self.floor_z_m + by_m, self.ceiling_z_m - by_m
        )

    def breach(self, path_m: Floats, has_floor: bool = True) -> str | None:
        """Describe where (n, 3) points leave the cylinder, or return None if they stay inside."""
        beyond_m = {
            "beyond the fence": self.reach_m(path_m) - self.radius_m,
            "above the fence's ceiling": path_m[:, 2].max() - self.ceiling_z_m,
            "below the fence's floor": self.floor_z_m - path_m[:, 2].min() if has_floor else 0,
        }
        return next((f"{m:.1f} m {where}" for where, m in beyond_m.items() if m > 0), None)

    def reach_m(self, path_m: Floats) -> float:
        """Return the greatest horizontal distance of the points from the centre."""
        return float(np.linalg.norm(path_m[:, :2] - self.centre_m, axis=1).max())

    def room_m(self, point_m: Floats, direction: Floats, has_floor: bool) -> float:
        """Return the distance from a point inside to the fence, along a unit vector."""
        rooms_m = [math.inf]
        if direction[2] > 0 or (direction[2] < 0 and has_floor):
            end_z_m = self.ceiling_z_m if direction[2] > 0 else self.floor_z_m
            rooms_m.append((end_z_m - point_m[2]) / direction[2])
        if level := math.hypot(*direction[:2]):
            offset_m = point_m[:2] - self.centre_m
            along_m = float(offset_m @ direction[:2]) / level
            half_chord_m2 = self.radius_m**2 - math.hypot(*offset_m) ** 2 + along_m**2
            rooms_m.append((math.sqrt(max(half_chord_m2, 0)) - along_m) / level)
        return float(min(rooms_m))


class AllowedTarget(NamedTuple):
    """A target after the limits were applied, with a sentence for each change."""

    position_m: Floats
    changes: list[str]
    stop: str | None
    """Why the flight must end once it is there."""


class SafetyStop(NamedTuple):
    """A reason to end the flight, and the layer that is at fault."""

    text: str
    layer: Layer
    ending: str = "safety_stop"


def link_timeout(sample: VehicleState, safety: Safety) -> SafetyStop | None:
    """Return a stop if no position has come for too long.

    This is the one check that goes on while nothing is commanded.
    """
    if sample.age_s > safety.lost_s:
        return SafetyStop(f"No position came for {sample.age_s:.1f} s.", "link", "link_lost")
    return None


class SafetyMonitor:
    """Limits a policy's steps, and checks what the aircraft really does."""

    def __init__(
        self,
        safety: Safety,
        fence: Cylinder,
        mesh: Mesh | None,
        radius_m: float,
        on_site: bool,
        on_loss: LossReaction | None,
    ) -> None:
        self._safety, self._fence, self._mesh = safety, fence, mesh
        self._radius_m, self._on_site = radius_m, on_site
        self._on_loss, self._too_fast_since_s = on_loss, math.inf
        self._kept_m = radius_m
        """The clearance that targets must keep. It grows to the margin as soon as it can."""
        self._behind: deque[tuple[float, Floats, Floats]] = deque()

    def allow(self, from_m: Floats, target_m: Floats) -> AllowedTarget:
        """Return a step's target, cut down to the limits."""
        safety, changes = self._safety, []
        inner = self._fence.shrunk(safety.margin_m)
        length_m = math.dist(from_m, target_m)
        if length_m > safety.step_m:
            changes.append(f"A step of {length_m:.1f} m was cut to {safety.step_m:g} m.")
            target_m = from_m + (target_m - from_m) * safety.step_m / length_m
        z_m = min(max(target_m[2], inner.floor_z_m), inner.ceiling_z_m)
        if z_m != target_m[2]:
            where = "up to the floor" if z_m > target_m[2] else "down to the ceiling"
            changes.append(f"A target was moved {abs(z_m - target_m[2]):.1f} m {where}.")
            target_m = np.array([*target_m[:2], z_m])
        if inner.reach_m(target_m[None]) > inner.radius_m:
            return AllowedTarget(from_m, changes, "The policy's next target lay beyond the fence.")
        clear_m = min(self._clearance_m(from_m) - 0.01, self._radius_m + safety.margin_m)
        self._kept_m = max(self._kept_m, clear_m)
        if contact := self._touch(from_m, target_m, self._kept_m):
            text = f"The policy's next step led into the mesh at {_place(contact)}."
            return AllowedTarget(np.array(contact.centre_m), changes, text)
        return AllowedTarget(target_m, changes, None)

    def fastest_m_s(self, point_m: Floats, direction: Floats, phase: Phase) -> float:
        """Return the greatest speed from which it would stop inside the fence if SkyTwin died."""
        if self._on_loss is None:
            return math.inf
        fence = self._fence.shrunk(self._safety.margin_m / 2)
        room_m = fence.room_m(point_m, direction, has_floor=phase == "task")
        return self._on_loss.speed_within_m_s(_USABLE_ROOM * room_m)

    def check(
        self, sample: VehicleState, seen: TelemetryMonitor, charge: float | None, phase: Phase
    ) -> SafetyStop | None:
        """Return why the flight must stop, judging by what the vehicle is really doing, or None."""
        safety, position_m = self._safety, sample.observed.position_m
        if lost := link_timeout(sample, safety):
            return lost
        if not sample.valid:
            return SafetyStop("The autopilot no longer trusts its position.", "estimator")
        if seen.jump_m > safety.jump_m:
            return SafetyStop(f"The position estimate jumped by {seen.jump_m:.1f} m.", "estimator")
        if slow_clock := seen.clock.complaint():
            return SafetyStop(slow_clock, "vehicle")
        if charge is not None and charge < min(safety.reserve_battery, safety.least_battery):
            return SafetyStop(f"Its battery is down to {charge:.0%}. Land it.", "vehicle")
        if sample.age_s > safety.stale_s:
            self._behind.clear()
            return None
        if breach := self._fence.breach(position_m[None], has_floor=phase == "task"):
            return SafetyStop(f"The vehicle strayed {breach}.", "vehicle")
        if sample.sent is None:  # It is taking off by itself, so whatever it does is its own.
            return self._look_ahead(sample, math.inf, phase)
        gap_m = sample.sent.position_m - position_m
        if text := self._not_following(sample.t_s, position_m, gap_m, phase):
            return SafetyStop(f"Commands were not followed: {text}.", "vehicle")
        ahead = self._look_ahead(sample, float(np.linalg.norm(gap_m)), phase)
        return ahead or self._too_fast(sample, phase)

    def _too_fast(self, sample: VehicleState, phase: Phase) -> SafetyStop | None:
        """Return a stop if the measured speed stays above a limit.

        An autopilot that is late to lift off catches up at a speed of its own.
        """
        safety, (x, y, up_m_s) = self._safety, sample.velocity_m_s
        speeds = {
            "flew": (math.hypot(x, y), safety.speed_m_s),
            "climbed": (up_m_s, safety.climb_m_s),
            "sank": (-up_m_s, safety.descent_m_s),
        }
        over = [
            f"The vehicle {how} at {speed_m_s:.1f} m/s, and the limit is {limit_m_s:g}."
            for how, (speed_m_s, limit_m_s) in speeds.items()
            if speed_m_s > (1 + _OVER_SHARE) * limit_m_s + _OVER_M_S and phase != "lift"
        ]
        self._too_fast_since_s = min(self._too_fast_since_s, sample.t_s) if over else math.inf
        is_lasting = sample.t_s - self._too_fast_since_s >= _OVER_S
        return SafetyStop(over[0], "vehicle") if is_lasting else None

    def _look_ahead(self, sample: VehicleState, gap_m: float, phase: Phase) -> SafetyStop | None:
        """Return a stop if the braking distance reaches the fence or the mesh."""
        position_m, speed_m_s = sample.observed.position_m, np.linalg.norm(sample.velocity_m_s)
        stopping_s = sample.age_s + _REACTION_S + speed_m_s / (2 * self._safety.braking_m_s2)
        stop_m = position_m + sample.velocity_m_s * stopping_s
        layer: Layer = "vehicle" if gap_m > self._safety.margin_m else "policy"
        if breach := self._fence.breach(stop_m[None], has_floor=phase == "task"):
            return SafetyStop(f"At {speed_m_s:.1f} m/s it was about to go {breach}.", layer)
        walls_matter = phase == "task" or (phase == "transit" and self._on_site)
        if walls_matter and (contact := self._touch(position_m, stop_m, self._radius_m)):
            text = f"At {speed_m_s:.1f} m/s it was about to touch the mesh at {_place(contact)}."
            return SafetyStop(text, layer)
        return None

    def _clearance_m(self, point_m: Floats) -> float:
        return float(self._mesh.clearance_m(point_m[None])[0]) if self._mesh else math.inf

    def _touch(self, from_m: Floats, to_m: Floats, radius_m: float) -> Contact | None:
        if self._mesh is None or self._clearance_m(from_m) > radius_m + math.dist(from_m, to_m):
            return None
        return sweep(self._mesh, np.array([0.0, 1.0]), np.array([from_m, to_m]), radius_m).contact

    def _not_following(
        self, t_s: float, position_m: Floats, gap_m: Floats, phase: Phase
    ) -> str | None:
        distance_m, behind = float(np.linalg.norm(gap_m)), self._behind
        if distance_m > _ASTRAY_M + _ASTRAY_S * self._safety.speed_m_s:
            return f"the vehicle is {distance_m:.1f} m from its setpoint"
        if distance_m < _BEHIND_M or phase == "lift":
            behind.clear()
            return None
        behind.append((t_s, position_m, gap_m / distance_m))
        if t_s - behind[0][0] < _BEHIND_S:
            return None
        moves_m = np.diff([position for _, position, _ in behind], axis=0)
        progress_m = float(np.sum(moves_m * [towards for _, _, towards in behind][1:]))
        behind.popleft()
        if progress_m >= _LEAST_PROGRESS_M:
            return None
        return f"in {_BEHIND_S:g} s the vehicle came no nearer a setpoint {distance_m:.1f} m away"


def _place(contact: Contact) -> str:
    return "({:.1f}, {:.1f}, {:.1f})".format(*contact.point_m)
