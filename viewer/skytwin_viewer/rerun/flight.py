"""The flight in 3D: its route, its tracks, the places that matter, and the drone."""

from collections.abc import Sequence

import numpy as np
import rerun as rr

from skytwin_core.geometry.polyline import resample
from skytwin_core.utils.arrays import Floats, Image
from skytwin_replay.episode.metadata import Geofence
from skytwin_replay.episode.trajectory import Trajectory
from skytwin_viewer.model import palette
from skytwin_viewer.model.episode.marks import marks_of, stalk_m, uncrowded
from skytwin_viewer.model.episode.view import EpisodeView
from skytwin_viewer.model.palette import Rgb
from skytwin_viewer.rerun.incremental import IncrementalSender, pixels
from skytwin_viewer.rerun.scene import xyzw

DRONE, TRACKS, GHOSTS = "/world/drone", "/world/tracks", "/world/ghosts"
BODY = f"{DRONE}/body"

_FRONT: Rgb = (255, 122, 26)
_PIECE_ROWS = 1000
"""A track is sent in pieces, so that a live one sends only its last piece again."""
_DROP_M = np.array([0, 0, -0.06])
"""A faithful flight lies on its route. Drawn a hand's width apart, they do not flicker."""


def send_task(sender: IncrementalSender, view: EpisodeView) -> None:
    route, goal = view.episode.task.route, view.episode.task.goal
    if goal is not None:
        radii_m = [view.entry.rules.goal_radius_m]
        ball = rr.Ellipsoids3D(
            radii=radii_m,
            centers=[goal.position_m],
            colors=palette.GOAL,
            fill_mode="majorwireframe",
        )
        sender.always("/world/goal", ball)
    if route is None:
        return
    dash_m = max(view.area.radius_m / 32, route.length_m / 20_000)
    for stage, stage_m in view.route_stages_m:
        points_m = resample(stage_m, dash_m)
        if len(points_m) > 1:
            dashes_m = points_m[: len(points_m) // 2 * 2].reshape(-1, 2, 3) + 2 * _DROP_M
            dashes = rr.LineStrips3D(
                dashes_m, radii=pixels(5), colors=palette.stage_colour(stage.id)
            )
            sender.always(f"/world/route/{stage.first}", dashes)


def send_tracks(sender: IncrementalSender, view: EpisodeView) -> None:
    if path := view.path:
        _send_path(sender, f"{TRACKS}/flown", path, _judged_colours(path, view), 3.5, 0)
    for name, track in view.other_tracks.items():
        _send_path(sender, f"{TRACKS}/{name}", track, palette.TRACKS[name], 1.5, _DROP_M)


def send_fence(sender: IncrementalSender, fence: Geofence) -> None:
    angle = np.linspace(0, 2 * np.pi, 73)
    ring_m = fence.centre_m + fence.radius_m * np.column_stack([np.cos(angle), np.sin(angle)])
    floor_m, ceiling_m = (
        np.column_stack([ring_m, 0 * angle + z_m]) for z_m in (fence.floor_z_m, fence.ceiling_z_m)
    )
    strips_m = [floor_m, ceiling_m, *np.stack([floor_m, ceiling_m], axis=1)[:-1:6]]
    sender.always("/world/fence", rr.LineStrips3D(strips_m, radii=pixels(1), colors=palette.FENCE))


def send_ghosts(sender: IncrementalSender, ghosts: Sequence[EpisodeView]) -> None:
    """Send the other flights of the same task."""
    for number, ghost in enumerate(ghosts):
        if flown := ghost.episode.flown:
            _send_path(
                sender, f"{GHOSTS}/{number}", flown, palette.ghost_colour(number), 2, _DROP_M
            )


def _judged_colours(track: Trajectory, view: EpisodeView) -> Image:
    """Return each row's colour, by its distance from the route. What is not scored is grey."""
    colours = np.full((len(track), 3), palette.ON_ROUTE, np.uint8)
    if error := view.traces.get("error"):
        errors_m = np.interp(track.t_s, error.t_s, error.values)
        colours = palette.error_colours(errors_m, view.entry.rules.tolerance_m)
    start_s, end_s = view.episode.scored_span_s
    colours[(track.t_s <= start_s) | (track.t_s > end_s)] = palette.UNSCORED
    return colours


def _send_path(
    sender: IncrementalSender,
    path: str,
    track: Trajectory,
    rgb: Image | Rgb,
    width_px: float,
    drop_m: Floats | int,
) -> None:
    """Send a line for each move. A move into a reset was not flown, and gets none."""
    flown = np.append(False, ~track.resets[1:])
    colours, new = np.broadcast_to(rgb, (len(track), 3)), sender.unsent(path, len(track))
    if new.start == new.stop:
        return
    for first in range(new.start - new.start % _PIECE_ROWS, new.stop, _PIECE_ROWS):
        rows = first + np.flatnonzero(flown[first : first + _PIECE_ROWS])
        if len(rows):
            moves_m = track.positions_m[np.column_stack([rows - 1, rows])] + drop_m
            tints = colours[rows].astype(np.uint8)
            lines = rr.LineStrips3D(moves_m, radii=pixels(width_px), colors=tints)
            sender.always(f"{path}/{first // _PIECE_ROWS}", lines)


def send_marks(sender: IncrementalSender, view: EpisodeView) -> None:
    """Send a dot for each of the flight's marks, with a label where there is room."""
    if marks := marks_of(view):
        labelled = uncrowded(marks, 2 * stalk_m(view))
        dots = rr.Points3D(
            [mark.position_m for mark in marks],
            radii=pixels(12),
            colors=[mark.colour for mark in marks],
            labels=[mark.label if mark in labelled else "" for mark in marks],
            show_labels=True,
        )
        sender.always("/world/marks", dots)


def send_drone(sender: IncrementalSender, view: EpisodeView) -> None:
    """Send the drone's poses, and where each chunk of actions leads."""
    episode, track = view.episode, view.path
    if track is None:
        return
    if DRONE not in sender.paths:
        sender.always(BODY, _quadrotor())
    if new := track[sender.unsent(DRONE, len(track))]:
        poses = rr.Transform3D.columns(translation=new.positions_m, quaternion=xyzw(new.wxyz))
        sender.over(new.t_s, DRONE, poses)
    for decision in episode.decisions[sender.unsent("plan", len(episode.decisions))]:
        if decision.plan_m or "/world/plan" in sender.paths:
            steps_m = np.reshape(decision.plan_m, (-1, 3))
            dots = rr.Points3D(steps_m, radii=pixels(6), colors=palette.PLAN)
            sender.at(step_time_s(view, decision.step), "/world/plan", dots)


def step_time_s(view: EpisodeView, step: int) -> float:
    return float(view.step_times_s[np.clip(step, 0, len(view.step_times_s) - 1)])


def _quadrotor() -> rr.LineStrips3D:
    """Return a quadrotor about a metre across. Its front rotors are orange."""
    hubs_m = 0.25 * np.array([[1, 1, 0.1], [1, -1, 0.1], [-1, 1, 0.1], [-1, -1, 0.1]])
    angle = np.linspace(0, 2 * np.pi, 21)
    rotor_m = 0.17 * np.column_stack([np.cos(angle), np.sin(angle), 0 * angle])
    strips_m = [hubs_m[[0, 3]], hubs_m[[1, 2]], *(rotor_m + hub_m for hub_m in hubs_m)]
    colours = [(24, 28, 36)] * 2 + [_FRONT] * 2 + [palette.ON_ROUTE] * 2
    return rr.LineStrips3D(strips_m, radii=pixels(3), colors=colours)
