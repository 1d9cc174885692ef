"""The answers of a probed step, each as a numbered path from the drone."""

import math
from collections import defaultdict

import numpy as np
import viser

from skytwin_core.utils.arrays import Floats
from skytwin_replay.runs.probes.result import ProbedStep
from skytwin_viewer.app.scene3d.nodes import add_dots, add_lines, segments
from skytwin_viewer.model import palette
from skytwin_viewer.model.camera.views import CameraView, overview_of
from skytwin_viewer.model.episode.view import EpisodeView

_ARROW = np.array([[[0, 0], [1, 0]], [[1, 0], [0.7, 0.18]], [[1, 0], [0.7, -0.18]]]) @ [1, 1j]
"""Seen from above, as complex numbers."""


def answers_view(view: EpisodeView, step: ProbedStep, aspect: float) -> CameraView:
    """Return a view that holds the answers. One step may be well under a metre long."""
    framed = overview_of(_points_m(step), aspect, None, None, elevations_deg=(40,))
    back_m = framed.eye_m - framed.target_m
    share = min(max(4 * _reach_m(step), 3.0) / float(np.linalg.norm(back_m)), 1.2)
    if view.mesh is not None:
        free = 0.9 * float(view.mesh.cast(framed.target_m, back_m[None])[0][0])
        share = min(share, max(free, share / 3))
    return CameraView(framed.target_m + share * back_m, framed.target_m)


def draw_answers(api: viser.SceneApi, root: str, step: ProbedStep, yaw_rad: float | None) -> None:
    """Draw each path, with an arrow at its end for the way that the drone would then face."""
    reach_m = _reach_m(step)
    numbers: dict[tuple[int, ...], list[int]] = defaultdict(list)
    # The original is widest, and each later one a little higher, so that equal answers all show.
    for number, answer in enumerate(step.answers):
        colour, name = palette.answer_colour(number), f"{root}/{number}"
        path_m = np.array(answer.path_m) + np.array([0, 0, 0.012 * reach_m * number])
        add_lines(api, f"{name} path", segments(path_m), colour, 3 if number else 6)
        add_dots(api, f"{name} end", path_m[-1:], colour, 9 if number else 13)
        if yaw_rad is not None:
            tips = 0.2 * reach_m * _ARROW * np.exp(1j * (yaw_rad + math.radians(answer.turn_deg)))
            arrow_m = path_m[-1] + np.stack([tips.real, tips.imag, 0 * tips.real], axis=-1)
            add_lines(api, f"{name} heading", arrow_m, colour, 1.5)
        offset_m = np.subtract(answer.path_m[-1], step.answers[0].path_m[-1])
        numbers[tuple(np.rint(offset_m / (0.2 * reach_m)).astype(int))].append(number)
    for together in numbers.values():
        end_m = np.add(step.answers[together[0]].path_m[-1], (0, 0, 0.15 * reach_m))
        text = ", ".join(str(number + 1) for number in together)
        api.add_label(f"{root}/{together[0]} text", text, position=end_m, anchor="bottom-center")


def _points_m(step: ProbedStep) -> Floats:
    return np.concatenate([answer.path_m for answer in step.answers])


def _reach_m(step: ProbedStep) -> float:
    return max(float(np.linalg.norm(np.ptp(_points_m(step), axis=0))), 0.5)
