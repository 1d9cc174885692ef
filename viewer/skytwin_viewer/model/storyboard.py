"""One episode as a presentation: what is shown at each second, and from where."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.ndimage import gaussian_filter1d

from skytwin_core.geometry.polyline import interpolate
from skytwin_core.geometry.transforms import wrap
from skytwin_core.utils.arrays import Floats
from skytwin_scene.mesh.collision import Mesh
from skytwin_viewer.model.camera import FOV_RAD, View, backwards, overview_of
from skytwin_viewer.model.episode.story import reading_time_s, told_story
from skytwin_viewer.model.episode.view import EpisodeView
from skytwin_viewer.model.footprint import footprint_of

Beat = Literal["opening", "flight", "approach", "failure", "verdict"]

_OPENING_S, _APPROACH_S, _FAILURE_S, _VERDICT_S = 3.5, 2.5, 4.5, 8.0
_FLIGHT_AT_MOST_S = 18.0
_CLOSENESS: dict[Beat, float] = {
    "opening": 0.0,
    "flight": 0.25,
    "approach": 1.0,
    "failure": 1.0,
    "verdict": 0.0,
}
"""From 0, where the camera holds the whole flight, to 1, where it is with the drone."""
_KEY_S = 0.05
_EASE_S = 0.9
_TURN_RAD_S = math.radians(1.2)
_NEAREST_M = 40.0
_STORY_SHARE = 0.3
"""Of the picture's width, which the story covers."""


@dataclass(frozen=True)
class Cue:
    beat: Beat
    lasts_s: float
    from_s: float
    to_s: float
    """The part of the flight that plays meanwhile."""

    @property
    def speed(self) -> float:
        return (self.to_s - self.from_s) / self.lasts_s


@dataclass(frozen=True, eq=False)
class Storyboard:
    """Its `clock_s` is the audience's time, from 0."""

    cues: tuple[Cue, ...]
    keys_s: Floats
    eyes_m: Floats
    targets_m: Floats

    @property
    def lasts_s(self) -> float:
        return float(self.keys_s[-1])

    def at(self, clock_s: float) -> tuple[Cue, float]:
        """The cue, and the time in the flight."""
        return _at(self.cues, clock_s)

    def view_at(self, clock_s: float) -> View:
        eye_m, target_m = (
            interpolate(np.array([clock_s]), self.keys_s, rows)[0]
            for rows in (self.eyes_m, self.targets_m)
        )
        return View(eye_m, target_m)

    @property
    def closest_view(self) -> View:
        distances_m = np.linalg.norm(self.eyes_m - self.targets_m, axis=1)
        return self.view_at(self.keys_s[distances_m.argmin()])


def failure_s(shown: EpisodeView) -> float | None:
    """The moment to dwell on: the contact, else where the cause has become plain to see."""
    contact_s, diagnosis = shown.time_of("contact"), shown.entry.result.diagnosis
    if diagnosis and diagnosis.cause == "collision" and contact_s is not None:
        return contact_s
    fault_s, error = shown.time_of("fault"), shown.traces.get("error")
    if fault_s is None or error is None:
        return fault_s
    errors_m = np.where(error.t_s >= fault_s, error.values, 0)
    plain_s = float(error.t_s[np.argmax(errors_m >= 0.9 * errors_m.max())])
    return plain_s if off_route_m(shown, plain_s) and plain_s > fault_s else fault_s


def off_route_m(shown: EpisodeView, t_s: float) -> float:
    """Nought within the tolerance."""
    error = shown.traces.get("error")
    off_m = float(np.interp(t_s, error.t_s, error.values)) if error else 0.0
    return off_m if off_m > shown.entry.rules.tolerance_m else 0.0


def programme_of(shown: EpisodeView, aspect: float) -> Storyboard:
    cues = _cues(shown)
    lasts_s = sum(cue.lasts_s for cue in cues)
    keys_s = np.linspace(0, lasts_s, round(lasts_s / _KEY_S) + 1)
    return Storyboard(cues, keys_s, *_camera_m(shown, cues, keys_s, aspect))


def _cues(shown: EpisodeView) -> tuple[Cue, ...]:
    (start_s, end_s), wrong_s = shown.span_s, failure_s(shown)
    verdict_s = _VERDICT_S + reading_time_s(shown.entry.result)
    if shown.episode.flown is None:
        return Cue("opening", _OPENING_S, end_s, end_s), Cue("verdict", verdict_s, end_s, end_s)
    if wrong_s is not None:
        wrong_s = min(max(wrong_s, start_s), end_s)
    if wrong_s is not None and shown.contact:
        end_s = wrong_s  # A benchmark's drone flies on through the wall.
    speed = math.ceil((end_s - start_s) / _FLIGHT_AT_MOST_S) or 1

    def flying(from_s: float, to_s: float) -> Cue:
        return Cue("flight", (to_s - from_s) / speed, from_s, to_s)

    middle = [flying(start_s, end_s)]
    if wrong_s is not None:
        near_s = max(wrong_s - _APPROACH_S, start_s)
        middle = [
            flying(start_s, near_s),
            Cue("approach", wrong_s - near_s, near_s, wrong_s),
            Cue("failure", _FAILURE_S, wrong_s, wrong_s),
            flying(wrong_s, end_s),
        ]
    return (
        Cue("opening", _OPENING_S, start_s, start_s),
        *(cue for cue in middle if cue.lasts_s > 0),
        Cue("verdict", verdict_s, end_s, end_s),
    )


def _at(cues: tuple[Cue, ...], clock_s: float) -> tuple[Cue, float]:
    for cue in cues:
        if clock_s < cue.lasts_s:
            return cue, cue.from_s + cue.speed * clock_s
        clock_s -= cue.lasts_s
    return cues[-1], cues[-1].to_s


def _camera_m(
    shown: EpisodeView, cues: tuple[Cue, ...], keys_s: Floats, aspect: float
) -> tuple[Floats, Floats]:
    """Eyes and targets. It turns slowly about the flight, and closes in on the failure."""
    mesh, flown = shown.replay.scene.mesh if shown.replay.scene else None, shown.episode.flown
    wide = overview_of(shown.points_m, aspect, mesh, shown.contact)
    x, y, z = wide.eye_m - wide.target_m
    far_m = math.hypot(x, y, z)
    angles_rad = np.array([math.atan2(y, x), math.atan2(z, math.hypot(x, y))])
    # Away from a wall, a fault shows only against the route, which must stay in the picture.
    with_route_m = max(far_m / 2, 4 * off_route_m(shown, failure_s(shown) or 0.0))
    near_m = min(far_m, max(_NEAREST_M, far_m / 4 if shown.contact else with_route_m))

    cued, times_s = zip(*(_at(cues, key_s) for key_s in keys_s), strict=True)
    closeness = _eased(np.array([_CLOSENESS[cue.beat] for cue in cued]), _EASE_S)[:, None]
    drone_m = flown.positions_at(np.array(times_s)) if flown else np.array([wide.target_m])
    distances_m = far_m * (near_m / far_m) ** closeness
    # The drone is kept no farther from the middle of the picture than it is in the wide view.
    slack = (1 - closeness) * distances_m / far_m
    targets_m = slack * wide.target_m + (1 - slack) * _eased(drone_m, _EASE_S / 2)

    dwelling = np.flatnonzero([cue.beat == "failure" for cue in cued])
    key = dwelling[len(dwelling) // 2] if len(dwelling) else len(keys_s) // 2
    turned_rad = np.outer(keys_s - keys_s[key], [_TURN_RAD_S, 0])
    if len(dwelling) and mesh is not None:
        close_rad = _over_the_ground_rad(mesh, drone_m[key], angles_rad)
        close_rad += _turn_to_see(mesh, drone_m[key], close_rad, near_m)
        # While it is still far off, the wide view's own angles hold the ground.
        turned_rad += closeness**2 * wrap(close_rad - angles_rad)
    # The verdict covers the foot of the picture and the story its right, so the flight makes room.
    room = _eased(np.array([cue.beat == "verdict" for cue in cued], dtype=float), _EASE_S)[:, None]
    azimuths_rad, elevations_rad = (angles_rad + turned_rad).T
    targets_m = targets_m - room * (0, 0, 0.11 * far_m)
    distances_m = distances_m * (1 + 0.2 * room)
    if told_story(shown.entry.result):
        half_widths_m = distances_m * aspect * math.tan(FOV_RAD / 2)
        targets_m += room * _STORY_SHARE * half_widths_m * backwards(azimuths_rad + math.pi / 2, 0)
    return targets_m + distances_m * backwards(azimuths_rad, elevations_rad), targets_m


def _over_the_ground_rad(mesh: Mesh, place_m: Floats, angles_rad: Floats) -> Floats:
    """An azimuth and an elevation like those given, with the scene beyond the place."""
    ground, (azimuth_rad, elevation_rad) = footprint_of(mesh), angles_rad
    turned_rad = ground.turned_rad(place_m[None], np.array([azimuth_rad]), elevation_rad)
    return np.append(turned_rad, ground.steepened_rad(place_m[None], turned_rad, elevation_rad))


def _turn_to_see(mesh: Mesh, place_m: Floats, angles_rad: Floats, distance_m: float) -> Floats:
    """The least change of azimuth and elevation that leaves a wide, clear line of sight."""
    turns_rad = np.radians([(a, e) for a in range(-90, 91, 15) for e in (0, 10, 20)])
    margins_rad = np.radians([(0, 0), (-10, 0), (10, 0), (0, -8)])
    tried_rad = (angles_rad + turns_rad[:, None] + margins_rad).reshape(-1, 2)
    rays_m = distance_m * backwards(*tried_rad.T)
    blocked = (mesh.cast(place_m, rays_m)[0] < 1).reshape(len(turns_rad), -1).sum(axis=1)
    return np.asarray(turns_rad[np.argmin(2 * blocked + np.abs(turns_rad).sum(axis=1))])


def _eased(rows: Floats, over_s: float) -> Floats:
    return np.asarray(gaussian_filter1d(rows, over_s / _KEY_S, axis=0, mode="nearest"))
