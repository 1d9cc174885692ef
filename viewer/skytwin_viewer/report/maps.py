"""An episode from above, with +x to the right and +y up."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from skytwin_core.geometry.polyline import arc_lengths_m, interpolate
from skytwin_core.utils.arrays import Floats, Vec3
from skytwin_replay.episode.trajectory import Trajectory
from skytwin_viewer.model.episode.marks import marks_of
from skytwin_viewer.model.episode.view import EpisodeView
from skytwin_viewer.model.svg import path, round_down
from skytwin_viewer.report.map_tiles import Atlas

SIZE = np.array([1200, 900])
_MARGIN = 1.3
_NARROWEST_M = 16.0
_TRAIL_POINTS = 60
_LETTER_WIDTH, _LABEL_HEIGHT = 14, 44
_MOST_LANDMARKS = 5


@dataclass(frozen=True, eq=False)
class Window:
    """The rectangle of the scene that a map shows."""

    centre_m: Floats
    width_m: float

    @staticmethod
    def around(points_m: Floats) -> "Window":
        low_m, high_m = points_m[:, :2].min(axis=0), points_m[:, :2].max(axis=0)
        width_m = _MARGIN * ((high_m - low_m) / SIZE).max() * SIZE[0]
        return Window((low_m + high_m) / 2, max(float(width_m), _NARROWEST_M))

    @property
    def units_per_m(self) -> float:
        return float(SIZE[0] / self.width_m)

    def place(self, points_m: Floats | Vec3) -> Floats:
        offsets_m = np.asarray(points_m)[..., :2] - self.centre_m
        return np.asarray(SIZE / 2 + offsets_m * (1, -1) * self.units_per_m)


@dataclass(frozen=True)
class MapPin:
    kind: str
    label: str
    x: float
    y: float
    """Both in per cent."""
    side: str
    """Where its label is: `left` or `right`."""


@dataclass(frozen=True)
class Map:
    """All that the template of a map draws, in the units of `SIZE`."""

    tiles: list[tuple[str, float, float, float]]
    """Each one's id, left, top and side."""
    ground: str
    gridded: bool
    """Only splats give a sense of size by themselves."""
    scale_m: float
    """The length of the scale bar, and of the grid's squares."""
    scale: float
    route: list[tuple[int, str]]
    """By stage id."""
    route_arrows: list[tuple[int, int, int]]
    flown: dict[str, str]
    """From the bottom up: `unscored`, the `whole` scored path, its parts `straying` and `off`."""
    flown_arrows: list[tuple[int, int, int]]
    other: str
    goal: tuple[int, int, int] | None
    pins: list[MapPin]
    trail: str
    """Where it was at evenly spaced times, in per cent, for the pointer to follow."""


def map_of(view: EpisodeView, other: Trajectory | None, atlas: Atlas) -> Map | None:
    """Return an episode's map. `other` is another run's flight of the same task."""
    flown, task, scene = view.episode.flown, view.episode.task, view.scene
    if view.path is None and task.route is None and task.goal is None:
        return None
    window = Window.around(view.points_m if flown else view.whole_points_m)
    reach_m = SIZE / 2 / window.units_per_m
    tiles, ground = atlas.cover(scene, window.centre_m - reach_m, window.centre_m + reach_m)
    corners = [window.place((tile.west_m, tile.north_m, 0)) for tile in tiles]
    scale_m, goal = round_down(window.width_m / 6), None
    if task.goal:
        x, y = window.place(task.goal.position_m)
        goal = round(x), round(y), round(view.entry.rules.goal_radius_m * window.units_per_m)
    return Map(
        tiles=[
            (tile.id, x, y, tile.side_m * window.units_per_m)
            for tile, (x, y) in zip(tiles, corners, strict=True)
        ],
        ground=ground,
        gridded=not (tiles and scene and scene.splats_path),
        scale_m=scale_m,
        scale=scale_m * window.units_per_m,
        route=[(stage.id, path(window.place(at_m))) for stage, at_m in view.route_stages_m],
        route_arrows=_arrows(window.place(task.route.positions_m), 0.25) if task.route else [],
        flown=_flown(view, window),
        flown_arrows=_flown_arrows(flown, window) if flown else [],
        other=_line(other, window),
        goal=goal,
        pins=_pins(view, window),
        trail=_trail(flown, window) if flown else "",
    )


def _line(track: Trajectory | None, window: Window) -> str:
    return path(window.place(track.positions_m), ~track.resets[1:]) if track else ""


def _flown(view: EpisodeView, window: Window) -> dict[str, str]:
    lines = {"unscored": _line(view.path, window)} if view.unscored else {}
    if (flown := view.episode.flown) is None:
        return lines
    lines["whole"] = _line(flown, window)
    if "error" in view.traces:
        points, travelled = window.place(flown.positions_m), ~flown.resets[1:]
        tolerances = view.traces["error"].values[1:] / view.entry.rules.tolerance_m
        lines["straying"] = path(points, travelled & (tolerances > 1) & (tolerances <= 2))
        lines["off"] = path(points, travelled & (tolerances > 2))
    return lines


def _flown_arrows(flown: Trajectory, window: Window) -> list[tuple[int, int, int]]:
    """Return arrows along the longest stretch that has no jump."""
    stretches = np.split(window.place(flown.positions_m), np.flatnonzero(flown.resets[1:]) + 1)
    return _arrows(max(stretches, key=len), 0.7)


def _arrows(points: Floats, phase: float) -> list[tuple[int, int, int]]:
    """Return arrows' places and angles. `phase` keeps apart those of two lines that coincide."""
    along = arc_lengths_m(np.column_stack([points, np.zeros(len(points))]))
    count = min(int(along[-1] / 350), 7)
    at = (np.arange(count) + phase) * along[-1] / max(count, 1)
    before, here, after = (interpolate(at + step, along, points) for step in (-14, 0, 14))
    return [
        (round(x), round(y), round(math.degrees(math.atan2(dy, dx))))
        for (x, y), (dx, dy) in zip(here, after - before, strict=True)
        # A hover or a sharp turn has no direction to show.
        if math.hypot(dx, dy) > 22
    ]


def _pins(view: EpisodeView, window: Window) -> list[MapPin]:
    """Return the pins, the most important last. Those keep their labels where two would overlap."""
    wanted: list[tuple[str, str, Floats | Vec3]] = [
        (mark.kind, mark.label, mark.position_m) for mark in reversed(marks_of(view))
    ]
    if flown := view.episode.flown:
        wanted.append(("end", "end", flown.positions_m[-1]))
    landmarks = sorted(
        view.unmarked_landmarks, key=lambda at: math.dist(at.position_m[:2], window.centre_m)
    )
    wanted += [("landmark", at.name, at.position_m) for at in landmarks[:_MOST_LANDMARKS]]
    pins: list[MapPin] = []
    taken: list[Floats] = []
    for kind, label, at_m in wanted:
        if (np.abs((at := window.place(at_m)) / SIZE - 0.5) > 0.45).any():
            continue
        x, y = np.round(100 * at / SIZE, 1)
        if side := _free_side(at, label, taken):
            taken.append(_label_span(at, label, side))
            pins.append(MapPin(kind, label, x, y, side))
        elif kind != "landmark":
            pins.append(MapPin(kind, "", x, y, "right"))
    return pins[::-1]


def _free_side(at: Floats, label: str, taken: Sequence[Floats]) -> str | None:
    """Return a side of a pin on which its label is on the map and clear of the other labels."""
    for side in "right", "left":
        left, right, y = _label_span(at, label, side)
        is_clear = all(
            abs(y - other_y) > _LABEL_HEIGHT or right < other_left or left > other_right
            for other_left, other_right, other_y in taken
        )
        if is_clear and left > 0 and right < SIZE[0]:
            return side
    return None


def _label_span(at: Floats, label: str, side: str) -> Floats:
    """Return about where a label will lie: its left, its right and its middle's y."""
    (x, y), width = at, _LETTER_WIDTH * (len(label) + 3)
    near, far = (x + 5, x + width) if side == "right" else (x - 5, x - width)
    return np.array([min(near, far), max(near, far), y])


def _trail(flown: Trajectory, window: Window) -> str:
    times_s = np.linspace(flown.t_s[0], flown.t_s[-1], _TRAIL_POINTS)
    places = 100 * window.place(flown.positions_at(times_s)) / SIZE
    return " ".join(f"{value:.1f}" for value in places.clip(-9, 109).ravel())
