"""Standing on the ground. A flight log may land and take off again, which is no collision."""

import numpy as np

from skytwin_replay.episode import Episode
from skytwin_replay.logged import Logged
from skytwin_replay.placing import ground_z_m
from skytwin_replay.track import Track
from skytwin_scene.arrays import Bools
from skytwin_scene.mesh import Mesh

HARDEST_LANDING_M_S = 3.0
AT_REST_M_S = 0.4

_MARGIN_M = 0.25
_PAD_RADIUS_M = 5.0
"""A drone may skid or drift this far while it is low."""
_LOOK_BACK_S = 0.5


def touchdowns(episode: Episode, mesh: Mesh, radius_m: float) -> list[range]:
    """The rows of each stay on the ground that began gently, came to rest, and was flown on from.

    Only a log has them: our own flights end at their first contact.
    """
    flown = episode.flown
    if flown is None or Logged.of(episode) is None:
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
        if not _is_landing(flown, stay, ground_z_m(mesh, flown.positions_m[row])):
            break
        stays.append(stay)
    return stays


def aloft(flown: Track, row: int, mesh: Mesh, radius_m: float) -> Bools:
    """The rows that are clear of the ground at that row's spot."""
    spot_m = flown.positions_m[row]
    low = flown.positions_m[:, 2] <= ground_z_m(mesh, spot_m) + radius_m + _MARGIN_M
    near = np.linalg.norm(flown.positions_m[:, :2] - spot_m[:2], axis=1) <= _PAD_RADIUS_M
    return np.asarray(~(low & near))


def speed_m_s(flown: Track, row: int) -> float:
    before_m = flown.pose_at(flown.t_s[row] - _LOOK_BACK_S).position_m
    return float(np.linalg.norm(flown.positions_m[row] - before_m)) / _LOOK_BACK_S


def _is_landing(flown: Track, stay: range, surface_z_m: float) -> bool:
    came = stay.start - 1
    from_above = flown.positions_m[came, 2] > surface_z_m  # Inside a wall, that is its top.
    is_gentle = speed_m_s(flown, came) <= HARDEST_LANDING_M_S
    return from_above and is_gentle and any(speed_m_s(flown, row) <= AT_REST_M_S for row in stay)
