"""Telling a speed of the policy's own choice from a wrong factor on its actions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice

import numpy as np

from skytwin_core.geometry.transforms import Pose
from skytwin_core.utils.arrays import Bools, Floats
from skytwin_eval.probe.asking import ProbeTrial, Questioner
from skytwin_eval.probe.cases import Case
from skytwin_eval.probe.experiments.stages import follow_whole_route
from skytwin_replay.runs.probes.result import Estimate

_LEFT_SHARE = 0.55
"""How far from the route's end the policy is put, as a share of the expert's answer."""
_ARRIVALS = 5
_SAME_FACTOR = 1.2


@dataclass(frozen=True)
class StepScale:
    """A steady factor between the expert's steps and the policy's, along some axes."""

    axes: tuple[int, ...]
    gain: Estimate


def is_own_pace(questioner: Questioner, cases: Sequence[Case], scale: StepScale) -> bool:
    """Return whether a policy is shown to choose its speed, and to finish in time at that speed.

    A wrong factor holds for every answer, even the one that should end at the goal. A policy with
    a memory first flies a whole route, as it may not know where that has taken it.
    """
    cases = [case for case in cases if _moves_m(case, scale)[1].any()]
    if not cases or not all(_has_time(questioner, case, scale) for case in cases):
        return False
    cases.sort(key=lambda case: case.last_step)
    asked = islice(cycle(cases), 1 if questioner.has_memory else _ARRIVALS)
    gains = [_arrival_gain(questioner, case, scale, seed) for seed, case in enumerate(asked)]
    factor, arrival = scale.gain.value, float(np.median(gains))
    # The nearer to 1 the factor is, the nearer to it an answer must be to have it.
    within = min(_SAME_FACTOR, math.sqrt(max(factor, 1 / factor)))
    return arrival < factor / within or (factor < 1 and arrival > factor * within)


def _moves_m(case: Case, scale: StepScale) -> tuple[Floats, Bools]:
    """Return the expert's moves along the scale's axes, and which lie mostly along those."""
    states = case.reference.states[: case.last_step + 2]
    moves_m = np.diff([state.actual.position_m for state in states], axis=0)
    along_m = moves_m * np.isin(range(3), scale.axes)
    lengths_m = np.linalg.norm(moves_m, axis=1)
    least_m = 0.5 * np.maximum(lengths_m, 0.1 * lengths_m.max(initial=0.0))
    return along_m, np.linalg.norm(along_m, axis=1) > least_m


def _has_time(questioner: Questioner, case: Case, scale: StepScale) -> bool:
    """Return whether a flight's steps would last to the end of the route at the policy's speed."""
    _, is_scaled = _moves_m(case, scale)
    steps = np.where(is_scaled, 1 / scale.gain.value, 1.0).sum()
    return bool(steps <= ProbeTrial(questioner, case).interface.step_budget)


def _arrival_gain(questioner: Questioner, case: Case, scale: StepScale, seed: int) -> float:
    """Put the policy just short of the route's end, and return its move over the way that is left.

    It is NaN if the policy fails, or the queries do not last.
    """
    along_m, is_scaled = _moves_m(case, scale)
    step_m = np.median(np.linalg.norm(along_m[is_scaled], axis=1)) * questioner.stride
    last_m = along_m[is_scaled][-1]
    left_m = last_m / np.linalg.norm(last_m) * _LEFT_SHARE * step_m
    trial, history = ProbeTrial(questioner, case, seed=seed), case.reference
    step, end = max(len(along_m) - questioner.stride, 1), history.states[len(along_m)].actual
    if questioner.has_memory:
        if (poses := follow_whole_route(questioner, case, trial)) is None or not questioner.left:
            return math.nan
        history, step = history.continued(0, poses[1:], case.step_s), len(poses)
    history = history.continued(step - 1, [Pose(end.position_m - left_m, end.wxyz)], case.step_s)
    answer = trial.ask(history, step)
    return float(answer.move_m @ left_m / (left_m @ left_m)) if answer else math.nan
