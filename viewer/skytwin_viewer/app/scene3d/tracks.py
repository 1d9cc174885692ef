"""The tracks beside the flown path, each with a pattern of its own, and where they break."""

from collections.abc import Iterator

import numpy as np
import viser

from skytwin_core.geometry.polyline import resample
from skytwin_core.utils.arrays import Floats, Ints
from skytwin_replay.episode.metadata import Geofence
from skytwin_replay.episode.trajectory import Trajectory
from skytwin_viewer.app.scene3d.nodes import LineSegments, add_dots, add_lines, segments
from skytwin_viewer.model import palette
from skytwin_viewer.model.episode.view import EpisodeView

_MOST_SIGNS = 1000
_MOST_EXACT_ROWS, _LONGEST_SKIP, _STRAY_M = 4000, 16, 0.02
_MOST_LABELS = 5
_DIAMOND = np.array([[1, 0, 0], [0, 1, 0], [-1, 0, 0], [0, -1, 0], [1, 0, 0]], dtype=float)
_DIAMONDS = np.concatenate([segments(np.roll(_DIAMOND, turn, axis=1)) for turn in range(3)])
_DIAGONALS = np.array([[1, 1, 1], [1, -1, 1], [-1, 1, 1], [-1, -1, 1]], dtype=float)
_CROSS = np.stack([_DIAGONALS, -_DIAGONALS], axis=1)


def drawn_rows(track: Trajectory) -> Ints:
    """Return the (n, 2) rows that lines join.

    None crosses a jump, and a long track skips some rows. Which are skipped depends only on what
    came before, so a growing track keeps its lines.
    """
    kept = np.ones(len(track), bool)
    if len(track) > _MOST_EXACT_ROWS:
        # Over n rows that each bend by b, a straight line strays by b n² / 8.
        bends_m = np.linalg.norm(np.diff(track.positions_m, 2, axis=0), axis=1)
        shares = np.maximum(np.sqrt(bends_m / (8 * _STRAY_M)), 1 / _LONGEST_SKIP)
        kept[1:-1] = np.diff(np.floor(shares.cumsum()), prepend=0) > 0
        kept |= track.resets | np.roll(track.resets, -1)
    pairs = segments(np.flatnonzero(kept))
    return np.asarray(pairs[~track.resets[pairs[:, 1]]])


def moves_m(track: Trajectory) -> Floats:
    return track.positions_m[drawn_rows(track)]


def track_lines(view: EpisodeView, name: str) -> Iterator[LineSegments]:
    """Yield a track's lines: dots for `estimated`, diamonds for `commanded`, a comb for `sent`."""
    track, colour, size_m = view.other_tracks[name], palette.TRACKS[name], view.area.radius_m
    if name == "estimated":
        yield LineSegments.dots(_spaced_m(track, size_m / 26), colour, 5)
        return
    yield LineSegments(moves_m(track), colour, 3 if name == "original" else 1.3)
    if name == "original":
        return
    if name == "commanded":
        signs_m = _stamped_m(_DIAMONDS * size_m / 90, _spaced_m(track, size_m / 8))
    else:
        tooth = np.array([[[0, 0, 0], [0, 0, -1.0]]])
        signs_m = _stamped_m(tooth * size_m / 40, _spaced_m(track, size_m / 24))
    yield LineSegments(signs_m, colour, 1.1)


def draw_track_head(api: viser.SceneApi, root: str, name: str) -> None:
    """Draw a dot that is moved to where the track is at the playhead."""
    add_dots(api, f"{root}/dot", np.zeros((1, 3)), palette.TRACKS[name], 9)


def unscored_lines(view: EpisodeView) -> Iterator[LineSegments]:
    """Yield the take-off, the transit and the landing, as thin grey lines."""
    if (path := view.path) is None:
        return
    for part in view.unscored:
        piece = path[(path.t_s >= part.start_s) & (path.t_s <= part.end_s)]
        yield LineSegments(moves_m(piece), palette.UNSCORED, 1.8)


def draw_breaks(api: viser.SceneApi, root: str, view: EpisodeView, labelled: bool) -> None:
    """Draw a cross at either end of each jump or hole in the estimate."""
    track, given = view.other_tracks.get("estimated", view.path), view.episode.estimated
    if track is None:
        return
    rows = np.flatnonzero(track.resets[1:])[: _MOST_SIGNS // 2] + 1
    ends_m = track.positions_m[np.append(rows - 1, rows)]
    crosses_m = _stamped_m(_CROSS * view.area.radius_m / 80, ends_m)
    add_lines(api, f"{root}/crosses", crosses_m, palette.BREAK, 2.5)
    resets_s = given.t_s[given.resets] if given else np.zeros(0)
    for row in rows[:_MOST_LABELS] if labelled else ():
        text = "reset" if track.t_s[row] in resets_s else "no valid position"
        at_m = track.positions_m[row] - (0, 0, view.area.radius_m / 40)
        api.add_label(
            f"{root}/{row}", text, position=at_m, anchor="top-center", font_screen_scale=0.8
        )


def draw_fence(api: viser.SceneApi, root: str, fence: Geofence) -> None:
    """Draw the fence as a cage of lines. viser blends a translucent mesh wrongly with splats."""
    angle = np.linspace(0, 2 * np.pi, 97)
    ring_m = fence.centre_m + fence.radius_m * np.column_stack([np.cos(angle), np.sin(angle)])
    floor_m, ceiling_m = (
        np.insert(ring_m, 2, z_m, axis=1) for z_m in (fence.floor_z_m, fence.ceiling_z_m)
    )
    rims_m = np.concatenate([segments(floor_m), segments(ceiling_m)])
    add_lines(api, f"{root}/rims", rims_m, palette.FENCE, 2)
    add_lines(api, f"{root}/posts", np.stack([floor_m, ceiling_m], axis=1)[::6], palette.FENCE, 0.8)


def _spaced_m(track: Trajectory, spacing_m: float) -> Floats:
    """Return evenly spaced points along each unbroken piece of a track."""
    moved_m = np.linalg.norm(np.diff(track.positions_m, axis=0), axis=1)[~track.resets[1:]]
    # It only ever doubles, so that the signs stay where they are while a flight grows.
    spacing_m *= 2 ** np.ceil(np.log2(max(moved_m.sum() / _MOST_SIGNS / spacing_m, 1)))
    pieces = np.split(track.positions_m, np.flatnonzero(track.resets[1:]) + 1)
    return np.concatenate([resample(piece, spacing_m) for piece in pieces])


def _stamped_m(sign_m: Floats, places_m: Floats) -> Floats:
    """Return a sign's segments, repeated at each place."""
    return np.reshape(places_m[:, None, None] + sign_m, (-1, 2, 3))
