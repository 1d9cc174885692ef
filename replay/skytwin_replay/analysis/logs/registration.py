"""Putting a flight log where it flew: in a scene, by its GPS or where the user says."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from skytwin_core.geometry.local_frame import SceneFromLocal
from skytwin_core.geometry.transforms import matrix_from_wxyz, wxyz_from_yaw
from skytwin_core.utils.arrays import Floats
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.validation import plain
from skytwin_replay.episode.episode import Episode
from skytwin_replay.episode.metadata import LogInfo, Origin
from skytwin_replay.episode.trajectory import LoggedSetpoints, Trajectory
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.mesh.coverage.buried import UP
from skytwin_scene.scene import Scene

_BESIDE_MESH_M = 200.0
_BESIDE_ORIGIN_M = 20_000.0
"""How near to a scene a flight must come: to its mesh, or with no mesh to its origin."""
_GEAR_M = 0.5
"""An aircraft that stands this near to the mesh needs no correction."""
_UNDER_COVER_M = 2.0
_IN_THE_AIR_M = 2.0
_BURIED_M = 5.0
"""GPS and a barometer can be this far out. A flight that is deeper has another datum."""
_SAMPLES = 200
_BY_HAND = "Pass --origin X,Y and --heading to place it."


@dataclass(frozen=True)
class Placement:
    """Where the user says that a log lies in a scene. By default, its GPS decides."""

    origin_m: tuple[float, ...] | None = None
    """Where the log's own origin lies in the scene. With no z, the take-off is on the mesh."""
    heading_deg: float | None = None
    """Where the log's north points, clockwise from the scene's +y."""
    heights_from: Literal["sea", "takeoff"] | float | None = None
    """What the log's heights count from. A number is the scene's z at which they are zero."""

    @property
    def is_given(self) -> bool:
        return self.origin_m is not None or self.heading_deg is not None

    @property
    def scene_from_log(self) -> SceneFromLocal:
        origin_m = np.array([*(self.origin_m or (0.0, 0.0)), 0.0][:3])
        return _turned(self.heading_deg or 0.0).shifted(origin_m)


def placed(episode: Episode, logged: LogInfo, scene: Scene | None, given: Placement) -> Episode:
    """Return a log in the scene's frame, by the given placement or else by its GPS."""
    if not given.is_given and (scene is None or logged.in_scene_frame):
        return episode
    notes: list[str] = []
    scene_from_log, is_by_gps = given.scene_from_log, False
    if scene and not given.is_given:
        if logged.origin and scene.georeference:
            scene_from_log, is_by_gps = by_gps(logged.origin, scene), True
            _require_near(moved(episode, scene_from_log), scene)
        else:
            lacking = "The scene has no georeference" if logged.origin else "The log has no GPS"
            notes.append(f"{lacking}, so the log's origin is taken for the scene's. {_BY_HAND}")
    rise_m = 0.0
    if (origin_z_m := _given_origin_z_m(logged, scene, given)) is not None:
        rise_m = origin_z_m - scene_from_log.origin_m[2]
    elif scene and scene.mesh and (flown := moved(episode, scene_from_log).flown):
        if logged.ground_z_m is not None:
            rise_m = _rise_m(flown, logged.ground_z_m, scene_from_log.origin_m, scene.mesh, notes)
        elif is_by_gps:
            _require_above_ground(episode, flown, scene.mesh)
    episode = moved(episode, scene_from_log.shifted(np.array([0.0, 0.0, rise_m])))
    return replace(episode, notes=(*episode.notes, *notes)).with_settings(
        log=plain(replace(logged, in_scene_frame=True, origin=None, ground_z_m=None))
    )


def beside(episode: Episode, own: Origin, other: Origin) -> Episode:
    """Return a log in the frame of another log, whose autopilot started somewhere else."""
    offset_m = other.frame.position_enu_m(np.array(own.frame.origin))
    if own.height_m is None or other.height_m is None:
        offset_m[2] = 0.0
    back = _turned(other.north_deg).inverse
    return moved(episode, _turned(own.north_deg - other.north_deg).shifted(back.vector(offset_m)))


def moved(episode: Episode, scene_from_log: SceneFromLocal) -> Episode:
    """Return an episode with its tracks carried into another frame."""

    def carry(track: Trajectory | None) -> Trajectory | None:
        if track is None:
            return None
        with np.errstate(invalid="ignore"):
            return replace(
                track,
                positions_m=scene_from_log.position_m(track.positions_m),
                wxyz=scene_from_log.wxyz(track.wxyz),
            )

    return replace(
        episode,
        true=carry(episode.true),
        estimated=carry(episode.estimated),
        commanded=carry(episode.commanded),
        logged_setpoints=_carried(episode.logged_setpoints, scene_from_log),
    )


def _carried(given: LoggedSetpoints | None, frame: SceneFromLocal) -> LoggedSetpoints | None:
    def turned(vectors: Floats) -> Floats:
        is_free = ~np.isfinite(vectors)
        is_free[:, :2] = is_free[:, :2].any(axis=1, keepdims=True)
        return np.where(is_free, np.nan, frame.vector(np.where(is_free, 0.0, vectors)))

    return given and replace(
        given,
        positions_m=turned(given.positions_m) + frame.origin_m,
        velocities_m_s=turned(given.velocities_m_s),
        accelerations_m_s2=turned(given.accelerations_m_s2),
        yaw_rad=given.yaw_rad + frame.turn_rad,
    )


def ground_z_m(mesh: Mesh, point_m: Floats) -> float:
    """Return the height of the surface that a point stands on, even under a tree.

    If it stands on none, that is the top surface there. Beyond the mesh it is NaN.
    """
    above_m = point_m + np.array([0.0, 0.0, _UNDER_COVER_M])
    drop_m = float(mesh.cast(above_m[None], np.array([0.0, 0.0, -1.0]))[0][0])
    top_z_m = float(mesh.top_z_m(point_m[None, :2])[0])
    is_covered = top_z_m > above_m[2] and _UNDER_COVER_M - _GEAR_M <= drop_m <= 2 * _UNDER_COVER_M
    return float(above_m[2] - drop_m) if is_covered else top_z_m


def _turned(heading_deg: float) -> SceneFromLocal:
    return SceneFromLocal(matrix_from_wxyz(wxyz_from_yaw(-math.radians(heading_deg))), np.zeros(3))


def by_gps(origin: Origin, scene: Scene) -> SceneFromLocal:
    """Return where a frame with this origin lies in a georeferenced scene."""
    assert scene.georeference is not None
    with np.errstate(invalid="ignore"):  # Half the Earth is beyond the reach of a projection.
        scene_from_log = SceneFromLocal.on_earth(origin.frame, scene.georeference)
    origin_m = scene_from_log.origin_m * [1, 1, origin.height_m is not None]
    return SceneFromLocal(scene_from_log.axes @ _turned(origin.north_deg).axes, origin_m)


def how_far(positions_m: Floats, scene: Scene) -> str | None:
    """Return in words how far some positions are from a scene, or None if one of them is near."""
    low_m, high_m = scene.mesh.bounds_m[:, :2] if scene.mesh else np.zeros((2, 2))
    xy_m = positions_m[:, :2]
    away_m = np.linalg.norm(xy_m - xy_m.clip(low_m, high_m), axis=1).min()
    if away_m <= (_BESIDE_MESH_M if scene.mesh else _BESIDE_ORIGIN_M):
        return None
    return f"{away_m / 1000:,.1f} km" if np.isfinite(away_m) else "very far"


def takeoff_z_m(mesh: Mesh, takeoff_m: Floats, path_m: Floats, notes: list[str]) -> float:
    """Return the height of the ground at a take-off, or NaN if all the path is beyond the mesh.

    Where the mesh does not reach the take-off, the low ground under the path stands in for it.
    """
    if not math.isnan(z_m := ground_z_m(mesh, takeoff_m)):
        return z_m
    tops_z_m = mesh.top_z_m(_sampled(path_m)[:, :2])
    if np.isnan(tops_z_m).all():
        return math.nan
    notes.append(
        "The mesh does not reach the take-off, which is taken to be level with the low ground "
        "under the path."
    )
    return float(np.nanquantile(tops_z_m, 0.25))


def _require_near(episode: Episode, scene: Scene) -> None:
    track = episode.best_track
    if track and track.valid.any() and (far := how_far(track.positions_m[track.valid], scene)):
        raise SkyTwinError(
            f"{episode.path}: by its GPS, it flew {far} from the scene {scene.name}. {_BY_HAND}"
        )


def _given_origin_z_m(logged: LogInfo, scene: Scene | None, given: Placement) -> float | None:
    """Return the scene's z of a log's origin, if the user has said where that is."""
    if given.origin_m and len(given.origin_m) == 3:
        return given.origin_m[2]
    if (zero_z_m := given.heights_from) is None or zero_z_m == "takeoff":
        return None
    if zero_z_m == "sea":
        if scene is None or scene.georeference is None:
            raise SkyTwinError("--heights-from sea needs a --scene with a georeference.")
        zero_z_m = -scene.georeference.origin_m[2]
    return zero_z_m + (logged.origin.frame.origin[2] if logged.origin else 0.0)


def _rise_m(
    flown: Trajectory, own_ground_z_m: float, origin_m: Floats, mesh: Mesh, notes: list[str]
) -> float:
    """Return how far to raise a log so that it takes off from the mesh.

    GPS heights are metres out, and seldom share a survey's datum, so the ground is a better guide.
    A log that begins in the air took off from its origin.
    """
    start_m, z_m = flown.positions_m[0], own_ground_z_m + origin_m[2]
    is_aloft = start_m[2] - z_m > _IN_THE_AIR_M
    takeoff_m = np.append((origin_m if is_aloft else start_m)[:2], z_m)
    rise_m = float(takeoff_z_m(mesh, takeoff_m, flown.positions_m, notes) - z_m)
    if is_aloft and not math.isnan(rise_m):
        notes.append(
            f"It begins {start_m[2] - z_m:.0f} m above its take-off, which is taken to be at "
            f"x = {takeoff_m[0]:.0f}, y = {takeoff_m[1]:.0f}. If it is not, pass --heights-from."
        )
    if not abs(rise_m) > _GEAR_M:
        return 0.0
    how = f"{abs(rise_m):.1f} m {'up' if rise_m > 0 else 'down'}"
    notes.append(f"Moved {how}, so that it takes off from the mesh.")
    return rise_m


def _require_above_ground(episode: Episode, flown: Trajectory, mesh: Mesh) -> None:
    """Ask what a log's heights count from, if they put most of it under the ground."""
    points_m = _sampled(flown.positions_m)
    up_m, down_m = (mesh.cast(points_m, way)[0] for way in (UP, -UP))
    over_mesh = np.isfinite(up_m) | np.isfinite(down_m)
    depths_m = np.where(np.isinf(down_m), up_m, 0.0)[over_mesh]
    if len(depths_m) and (depth_m := float(np.median(depths_m))) > _BURIED_M:
        raise SkyTwinError(
            f"{episode.path}: as heights above the sea, its altitudes put it {depth_m:,.0f} m "
            "under the ground. Say what they count from: --heights-from takeoff, or the scene's z "
            "at which they are zero."
        )


def _sampled(rows: Floats) -> Floats:
    return rows[:: len(rows) // _SAMPLES + 1]
