"""HUGE-Bench's released scorer with its default options, to the digit, faults and all."""

import math
from functools import lru_cache

import numpy as np

from skytwin_core.geometry.polyline import length_m
from skytwin_core.geometry.segment_tree import pays_off
from skytwin_core.geometry.transforms import wrap, yaw_from_bearing
from skytwin_core.utils.arrays import Floats
from skytwin_core.utils.jit import jit
from skytwin_replay.analysis.metrics.dtw import soft_dtw
from skytwin_replay.analysis.metrics.route import share
from skytwin_replay.episode.episode import Episode, RolloutRows
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.mesh.swept_sphere import crosses

TCR_THRESHOLDS_M = (1.0, 2.0, 5.0)
SUCCESS_RADIUS_M = 20.0
NDTW_SCALE_M = 3.0
ANGLE_WEIGHT = 0.1
SOFTNESS = 0.5


def rollout_rows(episode: Episode) -> RolloutRows | None:
    """Return the arrays that HUGE-Bench saved for this flight, or would have saved."""
    if isinstance(episode.reported, RolloutRows):
        return episode.reported
    route, flown, step_t_s = episode.task.route, episode.flown, episode.step_t_s
    if route is None or flown is None or step_t_s is None or len(step_t_s) == 0:
        return None
    yaw_rad = np.interp(step_t_s, flown.t_s, np.unwrap(flown.yaw_rad))
    return RolloutRows(
        np.column_stack([route.positions_m, yaw_from_bearing(route.yaw_rad)]),
        np.column_stack([flown.positions_at(step_t_s), yaw_from_bearing(yaw_rad)]),
    )


def official_scores(
    rows: RolloutRows, mesh: Mesh | None, known_clear: bool = False
) -> dict[str, float | None]:
    """Return HUGE-Bench's scores of a rollout, with None where its scorer gives NaN.

    If the rows are `known_clear` of the mesh, no rays are cast.
    """
    with np.errstate(invalid="ignore", over="ignore"):
        reference, predicted = _sanitised(rows.reference), _sanitised(rows.predicted)
        reference_m, predicted_m = (a[:, :3].astype(np.float64) for a in (reference, predicted))
        scores = _coverage(reference, predicted)
        scores["ndtw"] = _ndtw(reference, predicted)
        scores["nsp"] = _end_point_progress(reference_m, predicted_m[-1])
        scores["sr"] = float(math.dist(reference_m[-1], predicted_m[-1]) <= SUCCESS_RADIUS_M)
        crossed = mesh is not None and not known_clear and crosses(mesh, predicted_m)
        scores["cr"] = math.nan if mesh is None else float(crossed)
        scores["spl"] = scores["sr"] * _efficiency(reference_m, predicted_m)
        scores["cspl"] = scores["spl"] * (1 - scores["cr"])
    return {name: value if math.isfinite(value) else None for name, value in scores.items()}


def _sanitised(rows: Floats) -> Floats:
    rows = np.array(rows[:, :4], dtype=np.float32)
    angles = rows[:, 3].astype(np.float64)
    # The scorer guesses degrees or radians anew for every sample.
    rows[:, 3] = wrap(np.where(np.abs(angles) > 3.5 * np.pi, np.radians(angles), angles))
    return rows


def _coverage(reference: Floats, predicted: Floats) -> dict[str, float]:
    if (
        pays_off(reference, predicted)
        and np.isfinite(reference).all()
        and np.isfinite(predicted).all()
    ):
        squared = _squared_by_tree(reference, predicted)
    else:
        squared = _nearest_point_squared(np.ascontiguousarray(reference.T), predicted)
    if np.isnan(predicted[:, :3]).any():
        squared[:] = np.nan  # As there, where one NaN spoils every minimum.
    shares = {f"tcr@{limit:g}": share(squared <= limit**2) for limit in TCR_THRESHOLDS_M}
    return shares | {"avg_tcr": sum(shares.values()) / len(shares)}


def _squared_by_tree(reference: Floats, predicted: Floats) -> Floats:
    """Return squared distances on the same side of each threshold as the scorer's own."""
    from scipy.spatial import KDTree

    tree = KDTree(np.unique(predicted[:, :3], axis=0))
    gaps_m, _ = tree.query(reference[:, :3], distance_upper_bound=max(TCR_THRESHOLDS_M) + 1)
    squared = np.square(gaps_m)
    close = np.isclose(gaps_m[:, None], TCR_THRESHOLDS_M, rtol=1e-5).any(axis=1)
    squared[close] = _nearest_point_squared(np.ascontiguousarray(reference[close].T), predicted)
    return np.asarray(squared)


@jit()
def _nearest_point_squared(columns: Floats, points: Floats) -> Floats:
    """Return the squared distance from each column to its nearest point.

    It works in float32 and in the scorer's order, so a point at a threshold falls on the same side.
    """
    squared = np.full(columns.shape[1], np.inf, dtype=np.float32)
    for row in range(len(points)):
        px, py, pz = points[row, 0], points[row, 1], points[row, 2]
        for i in range(len(squared)):
            x, y, z = columns[0, i] - px, columns[1, i] - py, columns[2, i] - pz
            # `min` would compile to a masked store, which is four times slower on some processors.
            squared[i] = np.minimum(squared[i], x * x + y * y + z * z)
    return squared


def _ndtw(reference: Floats, predicted: Floats) -> float:
    if not (np.isfinite(reference).all() and np.isfinite(predicted).all()):
        return math.nan
    distance = _soft_distance(predicted.tobytes(), reference.tobytes())
    return math.exp(-max(distance, 0.0) / (NDTW_SCALE_M * len(reference)))


@lru_cache(maxsize=2)
def _soft_distance(predicted: bytes, reference: bytes) -> float:
    """Return the soft-DTW of two packed arrays.

    It is cached: its time can grow with the square of a flight's length, and views ask again.
    """
    first, second = (
        np.frombuffer(rows, np.float32).reshape(-1, 4) for rows in (predicted, reference)
    )
    return soft_dtw(first, second, ANGLE_WEIGHT, SOFTNESS)


def _end_point_progress(reference_m: Floats, end_m: Floats) -> float:
    """Return the share of the reference at which the flight's end lies.

    On a closed loop, the start wins the tie.
    """
    if len(reference_m) < 2:
        return math.nan
    starts_m, legs_m = reference_m[:-1], reference_m[1:] - reference_m[:-1]
    squared = np.einsum("ij,ij->i", legs_m, legs_m)
    moving = np.flatnonzero(squared > 1e-12)
    if len(moving) == 0:
        return 0.0
    starts_m, legs_m = starts_m.take(moving, axis=0), legs_m.take(moving, axis=0)
    shares = (np.einsum("ij,ij->i", end_m - starts_m, legs_m) / squared[moving]).clip(0, 1)
    gaps_m = starts_m + shares[:, None] * legs_m - end_m
    best = np.einsum("ij,ij->i", gaps_m, gaps_m).argmin()
    lengths_m = np.sqrt(squared)
    along_m = lengths_m[: moving[best]].sum() + shares[best] * lengths_m[moving[best]]
    return min(float(along_m / lengths_m.sum()), 1.0)


def _efficiency(reference_m: Floats, predicted_m: Floats) -> float:
    planned_m, flown_m = length_m(reference_m), length_m(predicted_m)
    if planned_m <= 1e-12 or len(predicted_m) < 2 or not math.isfinite(flown_m):
        return math.nan
    return planned_m / max(planned_m, flown_m)
