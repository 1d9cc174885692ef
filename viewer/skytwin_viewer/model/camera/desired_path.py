"""Where the camera would be if nothing were in the way: a wide shot, blended with a chase."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.ndimage import gaussian_filter1d

from skytwin_core.utils.arrays import Floats
from skytwin_scene.mesh.collision import Mesh
from skytwin_viewer.model.audience.view import AudienceView
from skytwin_viewer.model.camera.footprint import footprint_of
from skytwin_viewer.model.camera.storyboard import Storyboard, time_in
from skytwin_viewer.model.camera.views import backwards, overview_of, with_ground_m

Motion = Literal["chase", "orbit"]

AZIMUTHS_RAD = np.radians(np.arange(0, 360, 5))
_CHASE_ELEVATION_RAD = math.radians(24)
_STEEPEST_RAD = math.radians(80)
_ORBIT_RAD_S = math.radians(5)
_HELD_REACH = (0.85, 0.8)
"""The share of a wide shot's room in which the drone and the sites stay, clear of the cards."""
_TOWARDS_SITES = 0.4
"""A chase aims this share of the way from the drone to the sites."""
_HELD_WITHIN_M = 1500.0


@dataclass(frozen=True)
class Layout:
    """The room that a picture has for the flight. Lengths are shares of its height."""

    focal: float
    reach: tuple[float, float]
    """How far a wide shot may spread from its middle, sideways and upwards."""
    shift: tuple[float, float]
    retreat: float
    """At the end, the flight shifts and shrinks to make room for the score card."""
    nearest_m: float = 7.0
    """The least distance at which to follow the drone, unless the wide shot itself is nearer."""
    drift_rad_s: float = 0.0
    """A slow turn about the flight, which goes on while nothing else moves."""


@dataclass(frozen=True, eq=False)
class DesiredCameraPath:
    """The camera if nothing were in its way. All but the last two have a row per frame."""

    drone_m: Floats
    pivot_m: Floats
    azimuth_rad: Floats
    """From the pivot to the camera."""
    drift_rad: Floats
    """Added to whichever azimuth is chosen."""
    firmness: Floats
    """How much the azimuth matters."""
    elevation_rad: Floats
    wide: Floats
    chase_m: Floats
    retreat: Floats
    held_m: Floats
    """(frames, n, 3): the drone and the sites, which every shot holds."""
    layout: Layout
    fitting_m: Floats
    """From each of `AZIMUTHS_RAD`, the distance at which a wide shot holds everything."""

    def eyes_m(
        self, frames: int | slice, azimuth_rad: Floats, rise_rad: Floats, log_scale: Floats
    ) -> Floats:
        """Return camera positions, higher by `rise_rad` and nearer by `log_scale` than desired."""
        wide, azimuth_rad = self.wide[frames], azimuth_rad + self.drift_rad[frames]
        wide_m = np.interp(azimuth_rad, AZIMUTHS_RAD, self.fitting_m, period=math.tau)
        distance_m = self.chase_m[frames] ** (1 - wide) * (wide_m * self.retreat[frames]) ** wide
        # A wide shot that came nearer would lose the flight's edges.
        distance_m *= np.exp(log_scale * (1 - wide))
        up_rad = np.minimum(self.elevation_rad[frames] + rise_rad, _STEEPEST_RAD)
        if self.held_m.shape[1] > 1:
            offsets_m = self.held_m[frames] - self.pivot_m[frames][..., None, :]
            holding_m = _holding_distances_m(offsets_m, azimuth_rad, up_rad, wide, self.layout)
            distance_m = np.maximum(distance_m, holding_m)
        back = backwards(azimuth_rad, up_rad)
        return np.asarray(self.pivot_m[frames] + distance_m[:, None] * back)


def desired_path(
    view: AudienceView,
    storyboard: Storyboard,
    motion: Motion,
    peers: Sequence[AudienceView],
    mesh: Mesh | None,
    layout: Layout,
) -> DesiredCameraPath:
    """Return the desired path. Its wide shots hold all the `peers`, of which `view` is one."""
    frames, fps = storyboard.frames, storyboard.fps
    aspect = layout.reach[0] / layout.reach[1]
    framed_m = np.concatenate([peer.points_m for peer in peers])
    contact = next(filter(None, (peer.contact for peer in peers)), None)
    camera_view = overview_of(framed_m, aspect, mesh, contact, elevations_deg=(25, 35, 50))
    flown, times_s = view.episode.flown, np.array([time_in(view, frame) for frame in frames])
    drone_m = (
        flown.positions_at(times_s) if flown else np.tile(camera_view.target_m, (len(frames), 1))
    )
    x, y, z = camera_view.eye_m - camera_view.target_m
    wide_rad, up_rad = np.full(len(frames), math.atan2(y, x)), math.atan2(z, math.hypot(x, y))
    fitting_m = _fitting_distances_m(
        with_ground_m(framed_m, mesh) - camera_view.target_m, up_rad, layout
    )
    wide = np.array([frame.wide for frame in frames])
    retreat = 1 + layout.retreat * wide * [frame.closing for frame in frames]
    if motion == "orbit":
        # It turns while the film moves, and arrives at the best side for the scores.
        turned_rad = np.cumsum(wide < 1) * _ORBIT_RAD_S / fps
        wide_rad += turned_rad - turned_rad[-1]
        wide = np.ones(len(frames))

    paused = np.flatnonzero([frame.pause is not None for frame in frames])
    # The drift is zero at the pause, which is where the side matters most.
    clock_s = (np.arange(len(frames)) - (paused.mean() if len(paused) else len(frames) / 2)) / fps
    nearest_m = min(layout.nearest_m, float(fitting_m.min()))
    chase_m = _chase_distances_m(view, storyboard, drone_m, nearest_m)
    chase_rad, chase_firmness = _chase_azimuths(view, storyboard, drone_m, chase_m)
    chase_rad, chase_up_rad = _over_the_ground_rad(drone_m, chase_rad, mesh, fps)
    # The drone's jolts are smoothed away, but it never gets far from the middle of the picture.
    lag_m = smoothed(drone_m, 0.3 * fps) - drone_m
    lag_m /= np.hypot(1, np.linalg.norm(lag_m, axis=1) / (0.15 * chase_m))[:, None]
    # The pivot leaves the drone only as fast as the picture widens.
    away = (wide * np.minimum(chase_m / fitting_m.mean(), 1) ** (1 - wide))[:, None]
    held_m = _held_m(drone_m + lag_m, view.sites_m)
    chased_m = held_m[:, 0]
    if len(view.sites_m):
        chased_m = chased_m + _TOWARDS_SITES * (held_m[:, 1:].mean(axis=1) - chased_m)
        away, chase_firmness = wide[:, None], chase_firmness / 2
    return DesiredCameraPath(
        drone_m,
        pivot_m=(1 - away) * chased_m + away * camera_view.target_m,
        azimuth_rad=np.where(wide > 0.5, wide_rad, chase_rad),
        drift_rad=layout.drift_rad_s * clock_s,
        firmness=np.where(wide > 0.5, 12.0 if motion == "orbit" else 0.6, chase_firmness),
        elevation_rad=(1 - wide) * chase_up_rad + wide * up_rad,
        wide=wide,
        chase_m=chase_m,
        retreat=retreat,
        held_m=held_m,
        layout=layout,
        fitting_m=fitting_m,
    )


def smoothed(values: Floats, sigma_frames: float) -> Floats:
    return np.asarray(gaussian_filter1d(values, sigma_frames, axis=0, mode="nearest", truncate=3))


def _held_m(drone_m: Floats, sites_m: Floats) -> Floats:
    """Return the drone and then the sites, for each frame. A runaway leaves the sites behind."""
    offsets_m = sites_m - drone_m[:, None]
    offsets_m /= np.maximum(np.linalg.norm(offsets_m, axis=2, keepdims=True) / _HELD_WITHIN_M, 1)
    return np.concatenate([drone_m[:, None], drone_m[:, None] + offsets_m], axis=1)


def _holding_distances_m(
    offsets_m: Floats, azimuth_rad: Floats, up_rad: Floats, wide: Floats, layout: Layout
) -> Floats:
    """Return, for each bearing of the camera, the distance from which it holds some points."""

    def along_m(azimuth_rad: Floats, up_rad: Floats | float) -> Floats:
        return np.asarray((offsets_m * backwards(azimuth_rad, up_rad)[:, None]).sum(axis=-1))

    # A wide shot holds them already. With room to spare, it stays still.
    shares = _HELD_REACH + np.reshape(wide, (-1, 1)) * np.subtract(1.1, _HELD_REACH)
    sideways, upwards = (shares * layout.reach).T[..., None]
    across_m = np.abs(along_m(azimuth_rad + math.pi / 2, 0.0))
    above_m = np.abs(along_m(azimuth_rad, up_rad + math.pi / 2))
    depths_m = layout.focal * np.maximum(across_m / sideways, above_m / upwards)
    return np.asarray((depths_m + along_m(azimuth_rad, up_rad)).max(axis=1))


def _fitting_distances_m(offsets_m: Floats, up_rad: float, layout: Layout) -> Floats:
    """Return, for each of `AZIMUTHS_RAD`, the distance from which all the points are seen."""
    # The last four may be the ground's corners.
    offsets_m = np.vstack([offsets_m[:: len(offsets_m) // 2000 + 1], offsets_m[-4:]]).T
    across_m = np.abs(backwards(AZIMUTHS_RAD + math.pi / 2, 0.0) @ offsets_m)
    above_m = np.abs(backwards(AZIMUTHS_RAD, up_rad + math.pi / 2) @ offsets_m)
    depths_m = layout.focal * np.maximum(across_m / layout.reach[0], above_m / layout.reach[1])
    needed_m = (depths_m + backwards(AZIMUTHS_RAD, up_rad) @ offsets_m).max(axis=1, initial=12.0)
    return np.asarray(gaussian_filter1d(needed_m, 3, mode="wrap"))


def _chase_distances_m(
    view: AudienceView, storyboard: Storyboard, drone_m: Floats, nearest_m: float
) -> Floats:
    """Return distances that show the flight's shape and keep its pace calm; less in a pause."""
    pace_m_s = storyboard.fps * np.percentile(np.linalg.norm(np.diff(drone_m, axis=0), axis=1), 85)
    # With no scene, the path is all that there is to see.
    radius_m = view.area.radius_m
    shape_m = 1.6 * radius_m if view.scene is None else min(0.75 * radius_m, 50.0)
    distance_m = max(shape_m, min(1.6 * pace_m_s, 400.0), nearest_m)
    paused = np.array([frame.pause is not None for frame in storyboard.frames], float)
    return np.asarray(distance_m * (1 - 0.15 * smoothed(paused, 0.7 * storyboard.fps)))


def _over_the_ground_rad(
    drone_m: Floats, azimuth_rad: Floats, mesh: Mesh | None, fps: int
) -> tuple[Floats, Floats]:
    """Return a chase's azimuths and elevations. At the scene's edge, it looks in and down."""
    if mesh is None:
        return azimuth_rad, np.full(len(drone_m), _CHASE_ELEVATION_RAD)
    ground = footprint_of(mesh)
    azimuth_rad = ground.turned_rad(drone_m, azimuth_rad, _CHASE_ELEVATION_RAD)
    up_rad = ground.steepened_rad(drone_m, azimuth_rad, _CHASE_ELEVATION_RAD)
    return azimuth_rad, smoothed(up_rad, fps)


def _chase_azimuths(
    view: AudienceView, storyboard: Storyboard, drone_m: Floats, distance_m: Floats
) -> tuple[Floats, Floats]:
    """Return the azimuths of a chase, and how much each matters.

    The camera is behind the drone and outside its curve, so that what it circles stays in view.
    """
    velocity_m_s = (
        storyboard.fps * np.gradient(smoothed(drone_m, 0.8 * storyboard.fps), axis=0)[:, :2]
    )
    speed_m_s = np.linalg.norm(velocity_m_s, axis=1, keepdims=True)
    behind = -velocity_m_s / (speed_m_s + 0.05 * distance_m[:, None])
    bulge_m = (drone_m - smoothed(drone_m, 2.0 * storyboard.fps))[:, :2]
    outside = bulge_m / (np.linalg.norm(bulge_m, axis=1) + 0.1 * distance_m)[:, None]
    # From straight behind, a straight path would be seen end on.
    back = behind + 0.45 * behind[:, ::-1] * (-1, 1) + 0.9 * outside
    if view.contact is not None:
        gaps_m = np.linalg.norm(drone_m - view.contact.centre_m, axis=1)
        back += np.exp(-((3 * gaps_m / distance_m) ** 2))[:, None] * view.contact.normal[:2]
    return np.arctan2(back[:, 1], back[:, 0]), np.minimum(np.linalg.norm(back, axis=1), 1)
