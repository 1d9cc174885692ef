"""Putting a flight log where it flew: in a scene, by its GPS or where the user says."""

import math
from dataclasses import dataclass, replace

import numpy as np

from skytwin_core.geometry.local_frame import SceneFromLocal
from skytwin_core.geometry.transforms import matrix_from_wxyz, wxyz_from_yaw
from skytwin_core.utils.arrays import Floats
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.validation import plain
from skytwin_replay.episode.episode import Episode
from skytwin_replay.episode.metadata import LogInfo, Origin
from skytwin_replay.episode.trajectory import Trajectory
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.scene import Scene

_BESIDE_MESH_M = 200.0
_BESIDE_ORIGIN_M = 20_000.0
"""How near to a scene a flight must come: to its mesh, or with no mesh to its origin."""
_GEAR_M = 0.5
"""An aircraft that stands this near to the mesh needs no correction."""
_UNDER_COVER_M = 2.0
_BY_HAND = "Pass --origin X,Y and --heading to place it."


@dataclass(frozen=True)
class Placement:
    """Where the user says that a log lies in a scene. By default, its GPS decides."""

    origin_m: tuple[float, ...] | None = None
    """Where the log's own origin lies in the scene. With no z, the take-off is on the mesh."""
    heading_deg: float | None = None
    """Where the log's north points, clockwise from the scene's +y."""

    @property
    def is_given(self) -> bool:
        return self.origin_m is not None or self.heading_deg is not None


def placed(episode: Episode, logged: LogInfo, scene: Scene | None, given: Placement) -> Episode:
    """Return a log in the scene's frame, by the given placement or else by its GPS."""
    notes: tuple[str, ...] = ()
    if given.is_given:
        x_m, y_m, *z_m = given.origin_m or (0.0, 0.0)
        scene_from_log = _turned(given.heading_deg or 0.0).shifted(
            np.array([x_m, y_m, *(z_m or [0.0])])
        )
        height_is_given = bool(z_m)
    elif scene is None or logged.in_scene_frame:
        return episode
    elif logged.origin and scene.georeference:
        scene_from_log, height_is_given = _by_gps(logged.origin, scene), False
        _require_near(moved(episode, scene_from_log), scene)
    else:
        lacking = "The scene has no georeference" if logged.origin else "The log has no GPS"
        notes = (f"{lacking}, so the log's origin is taken for the scene's. {_BY_HAND}",)
        scene_from_log, height_is_given = _turned(0.0), False
    if not height_is_given and scene and scene.mesh:
        drop_m = _drop_m(moved(episode, scene_from_log), logged, scene_from_log, scene.mesh)
        scene_from_log = scene_from_log.shifted(np.array([0.0, 0.0, -drop_m]))
        how = f"{abs(drop_m):.1f} m {'down' if drop_m > 0 else 'up'}"
        if drop_m:
            notes += (f"Moved {how}, so that it takes off from the mesh.",)
    episode = replace(moved(episode, scene_from_log), notes=episode.notes + notes)
    return episode.with_settings(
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


def _by_gps(origin: Origin, scene: Scene) -> SceneFromLocal:
    assert scene.georeference is not None
    with np.errstate(invalid="ignore"):  # Half the Earth is beyond the reach of a projection.
        scene_from_log = SceneFromLocal.on_earth(origin.frame, scene.georeference)
    origin_m = scene_from_log.origin_m * [1, 1, origin.height_m is not None]
    return SceneFromLocal(scene_from_log.axes @ _turned(origin.north_deg).axes, origin_m)


def _require_near(episode: Episode, scene: Scene) -> None:
    track = episode.best_track
    if track is None or not track.valid.any():
        return
    low_m, high_m = scene.mesh.bounds_m[:, :2] if scene.mesh else np.zeros((2, 2))
    xy_m = track.positions_m[track.valid, :2]
    away_m = np.linalg.norm(xy_m - xy_m.clip(low_m, high_m), axis=1).min()
    if not away_m <= (_BESIDE_MESH_M if scene.mesh else _BESIDE_ORIGIN_M):
        far = f"{away_m / 1000:,.1f} km" if np.isfinite(away_m) else "very far"
        raise SkyTwinError(
            f"{episode.path}: by its GPS, it flew {far} from the scene {scene.name}. {_BY_HAND}"
        )


def _drop_m(episode: Episode, logged: LogInfo, scene_from_log: SceneFromLocal, mesh: Mesh) -> float:
    """Return how far to lower a log so that it takes off from the mesh.

    GPS heights are metres out, and seldom share a survey's datum, so the ground is a better guide.
    """
    if logged.ground_z_m is None or episode.flown is None:
        return 0.0
    start_m = np.append(
        episode.flown.positions_m[0, :2], logged.ground_z_m + scene_from_log.origin_m[2]
    )
    drop_m = float(start_m[2] - ground_z_m(mesh, start_m))
    return drop_m if abs(drop_m) > _GEAR_M else 0.0
