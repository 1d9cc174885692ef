"""Standing on the ground. A flight log may land and take off again, which is no collision."""

import numpy as np

from skytwin_core.utils.arrays import Bools
from skytwin_replay.episode.episode import Episode
from skytwin_replay.episode.trajectory import Trajectory
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.mesh.coverage.buried import UP
from skytwin_scene.mesh.swept_sphere import sweep

HARDEST_LANDING_M_S = 3.0
AT_REST_M_S = 0.4

_MARGIN_M = 0.25
_PAD_RADIUS_M = 5.0
"""A drone may skid or drift this far while it is low."""
_LOOK_BACK_S = 0.5
_COLUMN_M = 2.0
"""A drone that stays this near to a spot, seen from above, is going straight up or down."""
WALL_NORMAL_Z = 0.7


def touchdowns(episode: Episode, mesh: Mesh, radius_m: float) -> list[range]:
    """Return the rows of each landing that began gently, came to rest, and was flown on from.

    Only a log has them: our own flights end at their first contact.
    """
    flown = episode.flown
    if flown is None or episode.metadata.log is None:
        return []
    stays: list[range] = []
    for row in np.flatnonzero(mesh.clearance_m(flown.positions_m) <= radius_m).tolist():
        if stays and row in stays[-1]:
            continue
        clear = np.flatnonzero(aloft(flown, row, mesh, radius_m))
        before, after = clear[clear <= row], clear[clear >= row]
        if not len(before) or not len(after) or before[-1] == row:
            break  # That is a collision, and what follows one does not matter.
        stay = range(before[-1] + 1, after[0])
        if not _is_landing(flown, stay, _ground_z_m(flown, row, mesh)):
            break
        stays.append(stay)
    return stays


def aloft(flown: Trajectory, row: int, mesh: Mesh, radius_m: float) -> Bools:
    """Return which rows are clear of the ground at the spot where `row` is."""
    spot_m = flown.positions_m[row]
    low = flown.positions_m[:, 2] <= _ground_z_m(flown, row, mesh) + radius_m + _MARGIN_M
    near = np.linalg.norm(flown.positions_m[:, :2] - spot_m[:2], axis=1) <= _PAD_RADIUS_M
    return np.asarray(~(low & near))


def speed_m_s(flown: Trajectory, row: int) -> float:
    """Return the mean speed over the half second before a row."""
    before_m = flown.pose_at(flown.t_s[row] - _LOOK_BACK_S).position_m
    return float(np.linalg.norm(flown.positions_m[row] - before_m)) / _LOOK_BACK_S


def comes_down_clear(flown: Trajectory, came: int, mesh: Mesh, radius_m: float) -> bool:
    """Return whether the rows from `came` on reach the ground from above, and touch no wall."""
    ground_z_m = _ground_z_m(flown, len(flown) - 1, mesh)
    if not flown.positions_m[came, 2] > ground_z_m:
        return False
    raised_m = np.maximum(
        flown.positions_m[came:], [-np.inf, -np.inf, ground_z_m + radius_m + _MARGIN_M]
    )
    contact = sweep(mesh, flown.t_s[came:], raised_m, radius_m, flown.resets[came:]).contact
    return contact is None or abs(contact.normal[2]) >= WALL_NORMAL_Z


def _ground_z_m(flown: Trajectory, row: int, mesh: Mesh) -> float:
    """Return the height of the surface that a row stands on or flies over; NaN beyond the mesh.

    An estimate may sink through that surface, so it is looked for from the top of the climb or
    the descent. A ceiling, a bridge, or the roof of a building that was flown into lies higher.
    """
    row, spot_m = row % len(flown), flown.positions_m[row]
    away = np.linalg.norm(flown.positions_m[:, :2] - spot_m[:2], axis=1) > _COLUMN_M
    visits = away.cumsum()
    top_m = np.append(spot_m[:2], flown.positions_m[~away & (visits == visits[row]), 2].max())
    drop_m = float(mesh.cast(top_m[None], -UP)[0][0])
    return float(top_m[2] - drop_m if np.isfinite(drop_m) else mesh.top_z_m(spot_m[None, :2])[0])


def _is_landing(flown: Trajectory, stay: range, surface_z_m: float) -> bool:
    came = stay.start - 1
    from_above = flown.positions_m[came, 2] > surface_z_m
    is_gentle = speed_m_s(flown, came) <= HARDEST_LANDING_M_S
    return from_above and is_gentle and any(speed_m_s(flown, row) <= AT_REST_M_S for row in stay)
