"""One flight in its scene: the route, the path so far, the drone and the places that matter."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import PIL.Image

from skytwin_core.geometry.camera import Camera
from skytwin_core.geometry.polyline import arc_lengths_m, interpolate, resample
from skytwin_core.utils.arrays import Floats
from skytwin_replay.episode.trajectory import Trajectory
from skytwin_scene.render.triangles import Lines, draw_lines, rasterise
from skytwin_viewer.model import palette
from skytwin_viewer.model.audience.view import AudienceView
from skytwin_viewer.video.backdrop import backdrop_of
from skytwin_viewer.video.drone import RADIUS_M, draw_drone
from skytwin_viewer.video.mesh_backdrop import floor_z_m
from skytwin_viewer.video.occluders import Occluders
from skytwin_viewer.video.overlays.canvas import mixed
from skytwin_viewer.video.overlays.labels import Pins
from skytwin_viewer.video.quality import Quality

_MOST_PIECES = 4000
_CIRCLE = np.exp(2j * np.pi * np.linspace(0, 1, 65))
_RING = np.column_stack([_CIRCLE.real, _CIRCLE.imag, np.zeros(len(_CIRCLE))])


class FlightPicture:
    """Draws one flight in its scene, from any camera."""

    def __init__(self, view: AudienceView, occluders: Occluders | None, quality: Quality) -> None:
        assert view.episode.flown is not None
        self._view, self._flown, self._scale = view, view.episode.flown, quality.scale
        self._occluders, self._slack_m = occluders, occluders.slack_m if occluders else 0.0
        self._backdrop = backdrop_of(view, quality)
        self._floor_z_m = floor_z_m(view)
        self._task = _task_lines(view, quality.scale)
        self._path, self._path_s = _path_lines(view, self._flown, quality.scale)

    def draw(self, camera: Camera, t_s: float, wide: float, covered_px: Floats) -> PIL.Image.Image:
        image = self._backdrop(camera)
        nearness = np.zeros(image.shape[:2], np.float32)
        if self._occluders:
            nearness, _ = rasterise(self._occluders.mesh, camera)
        pose = self._view.pose_at(t_s)
        place_m = (pose or self._flown.pose_at(t_s)).position_m
        focus_m = float(np.linalg.norm(place_m - camera.position_m))
        # The drone keeps its size in the picture, or it would be a speck.
        drone_px = self._scale * (70 - 28 * wide)
        size = max(drone_px * focus_m / camera.intrinsics.fx / RADIUS_M, 1.0)
        plumb = self._plumb(place_m, size) if pose else []
        for lines in (*plumb, *self._task, self._path_until(t_s)):
            draw_lines(image, lines, camera, nearness, self._slack_m, focus_m)
        picture = PIL.Image.fromarray(image)
        marks = [mark for mark in self._view.marks if mark.from_s <= t_s + 1e-6]
        pins = Pins(camera, nearness, self._slack_m, covered_px, self._scale)
        pins.draw(picture, marks, place_m if pose else None)
        if pose:
            draw_drone(picture, pose, size, camera, nearness, self._slack_m)
        return picture

    def _path_until(self, t_s: float) -> Lines:
        begun = int(np.searchsorted(self._path_s[:, 0], t_s))
        ends_m = self._path.ends_m[:begun].copy()
        if begun and t_s < self._path_s[begun - 1, 1]:
            ends_m[-1, 1] = self._flown.pose_at(t_s).position_m
        return replace(self._path, ends_m=ends_m, rgb=self._path.rgb[:begun])

    def _plumb(self, position_m: Floats, size: float) -> list[Lines]:
        """Return a line down to what is beneath the drone, which shows its height."""
        if self._occluders is None:
            drop_m = position_m[2] - self._floor_z_m
        else:
            drop_m = self._occluders.mesh.cast(position_m[None], np.array([0, 0, -1.0]))[0][0]
        if not 0 < drop_m < np.inf:
            return []
        foot_m = position_m - (0, 0, drop_m)
        thread_m = _pairs(np.linspace(position_m, foot_m, 40))
        ends_m = np.concatenate([thread_m, _pairs(foot_m + 0.3 * size * _RING)])
        return [Lines(ends_m, np.array(palette.ON_ROUTE), 1.5 * self._scale, opacity=0.55)]


def _pairs(points: Floats) -> Floats:
    return np.stack([points[:-1], points[1:]], axis=1)


def _task_lines(view: AudienceView, scale: float) -> list[Lines]:
    """Return what was to be flown: the route with its ties, a reflight's original, a goal."""
    route, goal, lines = view.episode.task.route, view.episode.task.goal, []
    if route is not None:
        if view.target and len(view.target.ties_m):
            ties_m = np.vstack([_pairs(np.linspace(a, b, 12)) for a, b in view.target.ties_m])
            lines.append(Lines(ties_m, np.array(palette.TIE), 3.5 * scale, opacity=0.85))
        dash_m = max(min(view.area.radius_m / 40, 3.0), route.length_m / _MOST_PIECES)
        dashes, colours = [], []
        for stage, stage_m in view.route_stages_m:
            points_m = resample(stage_m, dash_m)
            dashes.append(_pairs(points_m)[::2])
            lightened = mixed(palette.stage_colour(stage.id), 0.85, palette.ON_ROUTE)
            colours.append(np.tile(lightened, (len(dashes[-1]), 1)))
        lines.append(Lines(np.concatenate(dashes), np.concatenate(colours), 7 * scale))
    if original := view.other_tracks.get("original"):
        ends_m = _pairs(original.positions_m)[~original.resets[1:]]
        lines.append(Lines(ends_m, np.array(palette.TRACKS["original"]), 4 * scale))
    if goal is not None:
        rings_m = [view.entry.rules.goal_radius_m * np.roll(_RING, k, 1) for k in range(3)]
        ends_m = np.concatenate([_pairs(ring_m) for ring_m in rings_m]) + goal.position_m
        lines.append(Lines(ends_m, np.array(palette.GOAL), 2.5 * scale))
    return lines


def _path_lines(view: AudienceView, flown: Trajectory, scale: float) -> tuple[Lines, Floats]:
    """Return the path in short pieces, coloured by error, and when each starts and ends."""
    breaks = np.flatnonzero(flown.resets[1:]) + 1
    parts = [flown[first:stop] for first, stop in pairwise([0, *breaks, len(flown)])]
    alongs_m = [arc_lengths_m(part.positions_m) for part in parts]
    piece_m = max(view.area.radius_m / 150, sum(each[-1] for each in alongs_m) / _MOST_PIECES)
    spans_s, ends_m = [], []
    for part, along_m in zip(parts, alongs_m, strict=True):
        at_m = np.linspace(0, along_m[-1], int(np.ceil(along_m[-1] / piece_m)) + 1)
        spans_s.append(_pairs(np.interp(at_m, along_m, part.t_s)))
        ends_m.append(_pairs(interpolate(at_m, along_m, part.positions_m)))
    times_s = np.concatenate(spans_s)
    rgb = np.tile(palette.ON_ROUTE, (len(times_s), 1))
    if error := view.traces.get("error"):
        errors_m = np.interp(times_s[:, 1], error.t_s, error.values)
        rgb = palette.error_colours(errors_m, view.entry.rules.tolerance_m)
    return Lines(np.concatenate(ends_m), rgb.astype(float), 7 * scale), times_s
