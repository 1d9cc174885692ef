"""Placing a real aircraft in the twin, and checking a flight before anyone agrees to it."""

import math
from dataclasses import dataclass

import numpy as np

from skytwin_core.geometry.local_frame import SOMEWHERE, SceneFromLocal
from skytwin_core.geometry.transforms import Pose
from skytwin_core.utils.arrays import Floats, rounded
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.vehicles.base import VehicleContext
from skytwin_hil.vehicles.offboard.aircraft import Aircraft, known_failsafes
from skytwin_hil.vehicles.offboard.failsafes import Failsafes, failsafe_lines, return_refusal
from skytwin_hil.vehicles.offboard.safety import Cylinder
from skytwin_hil.vehicles.offboard.settings import AircraftSettings
from skytwin_hil.vehicles.offboard.telemetry_monitor import CLOCK_WINDOW_S, ClockMonitor
from skytwin_hil.vehicles.offboard.transit import launch_site, way_to
from skytwin_hil.vehicles.setpoint_generator import TICK_S

_FIX_3D = 3
_LEAST_SATELLITES = 6
_WORST_ACCURACY_M = 3.0
_STANCE_M = np.array([0, 0, 0.2])
"""The offset from the ground to the middle of an aircraft that stands on it."""
_LISTEN_S = 1.0
_MOVED_M, _DRIFTED_M = 1.0, 3.0


@dataclass(frozen=True, eq=False)
class Preflight:
    """Where an aircraft stands in the scene, its way to the start, and any reasons not to fly."""

    scene_from_local: SceneFromLocal
    take_off_m: Floats
    way_m: Floats
    fence: Cylinder | None
    failsafes: Failsafes
    refusals: list[str]


def preflight(aircraft: Aircraft, settings: AircraftSettings, context: VehicleContext) -> Preflight:
    """Place the aircraft in the scene, plan its way to the start, and check the flight."""
    on_site = settings.placement == "site"
    scene_from_local = (_on_site if on_site else _virtual)(aircraft, settings, context)
    take_off_m = scene_from_local.position_m(aircraft.telemetry.pose.position_m)
    fence = Cylinder.of(settings.fence, take_off_m) if settings.fence else None
    margin_m, start_m = settings.safety.margin_m, context.start.position_m
    refusals = reasons_not_to_fly(aircraft, settings)
    # Under `virtual` the twin's walls are not in the way.
    mesh, radius_m = context.mesh if on_site else None, context.body_radius_m + margin_m
    top_z_m = fence.shrunk(margin_m).ceiling_z_m if fence else start_m[2] + 100
    way_m = way_to(start_m, take_off_m, mesh, radius_m, top_z_m)
    if way_m is None:
        way_m = np.array([take_off_m, start_m])
        refusals.append("The mesh leaves no clear way to the start under the ceiling. Move it.")
    failsafes = known_failsafes(aircraft)
    if fence:
        refusals += _beyond(fence.shrunk(margin_m), way_m, context.route_m)
        refusals += _fence_refusals(settings, failsafes)
    refusals += _beyond_its_own(failsafes, np.vstack([way_m, context.route_m]) - take_off_m)
    return Preflight(scene_from_local, take_off_m, way_m, fence, failsafes, refusals)


def reasons_not_to_fly(aircraft: Aircraft, settings: AircraftSettings) -> list[str]:
    """Return the aircraft's own refusals, and those that a second of its telemetry shows."""
    reasons = [*aircraft.refusals()]
    if battery := _battery_refusal(aircraft.charge, settings.safety.least_battery):
        reasons.insert(0, battery)
    oldest_s, slow_clock = _listen(aircraft, _LISTEN_S)
    if slow_clock or oldest_s > settings.safety.stale_s:  # So short a time can mistake the two.
        slow_clock = _listen(aircraft, CLOCK_WINDOW_S)[1]
    if slow_clock:
        reasons.append(f"{slow_clock} Give a simulator more of the computer, or use a faster link.")
    elif oldest_s > settings.safety.stale_s:
        reasons.append(
            f"Its position comes with gaps of {oldest_s:.1f} s, and `stale_s` is "
            f"{settings.safety.stale_s:g}. Use a faster link."
        )
    if aircraft.telemetry.airborne:
        reasons.append("It is in the air, and the fence is measured from the ground. Land it.")
    if not aircraft.telemetry.valid:
        reasons.append("Its autopilot does not trust its position. Wait for the estimate.")
    return reasons


def _listen(aircraft: Aircraft, duration_s: float) -> tuple[float, str | None]:
    """Return the greatest age of a position in this time, and a sentence if its clock was slow."""
    oldest_s, clock = 0.0, ClockMonitor(0.8 * duration_s)
    for _ in range(round(duration_s / TICK_S)):
        aircraft.run(TICK_S)
        oldest_s = max(oldest_s, aircraft.now_s - aircraft.telemetry.heard_s)
        clock.note(aircraft.now_s, aircraft.telemetry.clock_s)
    return oldest_s, clock.complaint()


def _battery_refusal(share: float | None, least: float) -> str | None:
    """Return why this charge is not enough to fly, or None if it is."""
    if share is None and least > 0:
        return "Its battery's charge is unknown. Set up its monitor, or set `least_battery = 0`."
    if share is not None and share < least:
        return f"Its battery is at {share:.0%}, and a flight needs {least:.0%}. Charge it."
    return None


def fix_refusal(fix_type: int, satellites: int, accuracy_m: float) -> str | None:
    """Return why this GPS fix is not good enough to fly, or None if it is."""
    if fix_type < _FIX_3D:
        lack = "there is no 3D fix"
    elif satellites < _LEAST_SATELLITES:
        lack = f"{satellites} satellites, of the {_LEAST_SATELLITES} needed"
    elif accuracy_m > _WORST_ACCURACY_M:
        lack = f"it is good to {accuracy_m:.1f} m, and {_WORST_ACCURACY_M:g} m is needed"
    else:
        return None
    return f"Its GPS fix is bad: {lack}. Wait under open sky."


def rechecked(aircraft: Aircraft, settings: AircraftSettings, checked: Preflight) -> SceneFromLocal:
    """Repeat the checks just before arming, and return the placement with its height corrected.

    The operator may have taken minutes to answer, in which a barometer drifts.
    """
    reasons = checked.refusals + reasons_not_to_fly(aircraft, settings)
    moved_m = (
        checked.scene_from_local.position_m(aircraft.telemetry.pose.position_m) - checked.take_off_m
    )
    if math.hypot(*moved_m[:2]) > _MOVED_M or abs(moved_m[2]) > _DRIFTED_M:
        reasons.append(f"It has moved {np.linalg.norm(moved_m):.1f} m since it was checked.")
    if known_failsafes(aircraft) != checked.failsafes:
        reasons.append("Its failsafes have changed since you were shown them. Start again.")
    if reasons:
        raise SkyTwinError(f"It was not armed. {' '.join(reasons)}")
    return checked.scene_from_local.shifted(np.array([0, 0, -moved_m[2]]))


def summary(checked: Preflight, settings: AircraftSettings, context: VehicleContext) -> list[str]:
    """Return the lines that describe the flight to the operator, from the take-off point."""
    safety, fence = settings.safety, settings.fence
    placement = {
        "site": "site: the aircraft is at the scanned place, as it was when it was scanned",
        "virtual": "virtual: the mesh says NOTHING about real obstacles",
    }[settings.placement]
    lines = [
        f"Placement  {placement}",
        f"Transit    {_extent(checked, np.vstack([checked.take_off_m, checked.way_m]))}",
        f"Route      {_extent(checked, context.route_m)}",
        "           The policy may leave the route, but not the fence.",
        f"Limits     {safety.speed_m_s:g} m/s level, {safety.climb_m_s:g} up, "
        f"{safety.descent_m_s:g} down",
    ]
    if fence:
        heights = f"{fence.floor_m:g} to {fence.ceiling_m:g} m up"
        lines.append(f"Fence      {heights}, within {fence.radius_m:g} m of the take-off point")
    return lines + failsafe_lines(checked.failsafes, safety.speed_m_s)


def _extent(checked: Preflight, path_m: Floats) -> str:
    real_m = checked.scene_from_local.inverse.vector(path_m - checked.take_off_m)
    east, north = (f"{round(min(m)):+d} to {round(max(m)):+d}" for m in real_m.T[:2])
    low, high = rounded(real_m[:, 2].min(), 1), rounded(real_m[:, 2].max(), 1)
    reach_m = np.linalg.norm(real_m[:, :2], axis=1).max()
    return f"{low:.1f} to {high:.1f} m up, within {reach_m:.1f} m ({east} m east, {north} m north)"


def _beyond(inner: Cylinder, way_m: Floats, route_m: Floats) -> list[str]:
    breaches = {"transit": inner.breach(way_m, has_floor=False), "route": inner.breach(route_m)}
    return [
        f"The {what} goes {breach}, counting the margin. Widen the fence, or move the flight."
        for what, breach in breaches.items()
        if breach
    ]


def _fence_refusals(settings: AircraftSettings, failsafes: Failsafes) -> list[str]:
    assert settings.fence
    reasons = [return_refusal(failsafes.on_loss, settings.fence)]
    if settings.fence.floor_m < 0 and not settings.floor_below_take_off:
        reasons.append(
            f"The fence's floor is {-settings.fence.floor_m:g} m below the ground that it stands "
            "on. Raise it, or set `floor_below_take_off = true` if the land falls away."
        )
    return [reason for reason in reasons if reason]


def _beyond_its_own(failsafes: Failsafes, from_take_off_m: Floats) -> list[str]:
    """Return a refusal if the planned flight would set off the autopilot's own fence."""
    if (own := failsafes.fence) is None:
        return []
    breach = Cylinder((0, 0), own.radius_m, -math.inf, own.ceiling_m).breach(from_take_off_m)
    remedy = "Widen that one, or move the flight."
    return [f"By the autopilot's own fence, the flight goes {breach}. {remedy}"] if breach else []


def _virtual(
    aircraft: Aircraft, settings: AircraftSettings, context: VehicleContext
) -> SceneFromLocal:
    pose, chosen_m, yaw_deg = aircraft.telemetry.pose, settings.twin_point_m, settings.twin_yaw_deg
    point_m = np.array(chosen_m) if chosen_m else launch_site(context).ground_m + _STANCE_M
    yaw_rad = pose.yaw_rad if yaw_deg is None else math.radians(yaw_deg)
    return SceneFromLocal.joining(pose, Pose.level(point_m, yaw_rad))


def _on_site(
    aircraft: Aircraft, settings: AircraftSettings, context: VehicleContext
) -> SceneFromLocal:
    if aircraft.telemetry.true:  # The twin is its world, so there is no doubt where it is.
        return SceneFromLocal.on_earth(aircraft.local_frame(), context.georeference or SOMEWHERE)
    if context.georeference is None or context.mesh is None:
        raise SkyTwinError("--placement site needs a scene with a georeference and a mesh.")
    scene_from_local = SceneFromLocal.on_earth(aircraft.local_frame(), context.georeference)
    scene_from_local = scene_from_local.shifted(np.array([0, 0, settings.site_height_m]))
    feet_m = scene_from_local.position_m(aircraft.telemetry.pose.position_m) - _STANCE_M
    if aircraft.telemetry.airborne:
        raise SkyTwinError("--placement site needs the aircraft on the ground. Land it.")
    down_m, up_m = context.mesh.cast(np.array([feet_m] * 2), np.array([[0, 0, -1.0], [0, 0, 1]]))[0]
    if not np.isfinite(min(down_m, up_m)):
        far_m = float(context.mesh.clearance_m(feet_m[None])[0])
        raise SkyTwinError(
            f"The aircraft is not at the scanned place: its GPS puts it {far_m:,.0f} m from the "
            "mesh. To fly the twin somewhere else, use --placement virtual."
        )
    rise_m = float(up_m if up_m < down_m else -down_m)
    if abs(rise_m) > settings.site_tolerance_m:
        raise SkyTwinError(
            f"The aircraft's GPS puts it {abs(rise_m):.1f} m {'below' if rise_m > 0 else 'above'} "
            f"the mesh, and the tolerance is {settings.site_tolerance_m:g} m. Check the place. "
            "If the scene's heights have another datum, set `site_height_m` to the difference."
        )
    return scene_from_local.shifted(np.array([0, 0, rise_m]))
