"""Along the reference: showing the policy what the expert saw, and comparing their answers."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, pairwise, zip_longest
from typing import Any

import numpy as np

from skytwin_core.geometry.transforms import wrap
from skytwin_core.utils.arrays import Floats, Vec3, vec3
from skytwin_eval.probe.asking import AnswerPath, Questioner
from skytwin_eval.probe.cases import Case
from skytwin_eval.probe.intervals import median_of
from skytwin_replay.runs.probes.result import AlongReference, GroupAgreement

_GOLDEN = (math.sqrt(5) - 1) / 2
_MOST_STEPS = 60
_FEWEST_ROUTES = 4
_LEAST_TURN_RAD = math.radians(1)


@dataclass(frozen=True, eq=False)
class Sample:
    """The policy's answer at a step of the expert's route."""

    case: Case
    step: int
    answer: AnswerPath
    stride: int

    @cached_property
    def expert(self) -> AnswerPath:
        """The expert's answer, over as many steps."""
        return expert_answer(self.case, self.step, self.answer.steps or self.stride)

    @cached_property
    def size_m(self) -> float:
        """How much the expert does, with its turn counted as the rules count it."""
        return math.hypot(self.length_m, self.expert.turn_rad * self.case.metres_per_rad)

    @property
    def length_m(self) -> float:
        return float(np.linalg.norm(self.expert.move_m))

    @property
    def moves(self) -> bool:
        """Whether the expert's move is long enough to have a direction."""
        return self.length_m > 0.5 * self.size_m

    @property
    def turns(self) -> bool:
        turn_rad = abs(self.expert.turn_rad)
        return turn_rad > max(_LEAST_TURN_RAD, 0.3 * self.size_m / self.case.metres_per_rad)

    @property
    def direction_error_deg(self) -> float:
        return float(angles_deg(self.answer.move_m, self.expert.move_m))


def expert_answer(case: Case, step: int, steps: int) -> AnswerPath:
    poses = tuple(state.actual for state in case.reference.states[step : step + steps + 1])
    turn_rad = sum(wrap(after.yaw_rad - before.yaw_rad) for before, after in pairwise(poses))
    return AnswerPath(poses, turn_rad)


def angles_deg(first_m: Floats, second_m: Floats) -> Floats:
    """Return the angles between vectors. One with no length is at 90° to everything."""
    lengths = np.linalg.norm(first_m, axis=-1) * np.linalg.norm(second_m, axis=-1)
    cosines = np.sum(first_m * second_m, axis=-1) / np.maximum(lengths, 1e-12)
    return np.asarray(np.degrees(np.arccos(np.clip(cosines, -1, 1))))


def ask_along_reference(questioner: Questioner, cases: Sequence[Case]) -> None:
    """Ask at steps of each route in turns. A policy with a memory follows a few from the start."""
    routed = [case for case in cases if case.last_step]
    if questioner.has_memory:
        share = questioner.left // max(min(len(routed), _FEWEST_ROUTES), 1)
        for case in routed:
            last = min(case.last_step, (min(share, questioner.left) - 1) * questioner.stride)
            questioner.answers(case, case.reference, [questioner.aligned(max(last, 0))])
        return
    for turn in zip_longest(*(telling_steps(case, questioner.stride) for case in routed)):
        for case, step in zip(routed, turn, strict=True):
            if step is not None:
                questioner.answer(case, case.reference, step)


def telling_steps(case: Case, stride: int) -> Iterator[int]:
    """Yield two steps of the approach, the middle of each stage, and then steps spread evenly."""
    room = case.approach[: max(len(case.approach) - stride, 1)]
    on_approach = room[-1] if case.task.is_search else room[len(room) // 8], room[len(room) // 2]
    middles = (
        max((stage.first + stage.last - stride) // 2, stage.first - 1) for stage in case.stages
    )
    spread = (int(n * _GOLDEN % 1 * (case.last_step + 1)) for n in range(_MOST_STEPS))
    steps = (min(max(step, 0), case.last_step) for step in chain(on_approach, middles, spread))
    return islice(dict.fromkeys(steps), _MOST_STEPS)


def samples_of(questioner: Questioner, cases: Sequence[Case]) -> list[Sample]:
    """Return every unchanged answer so far that was given on an expert's route."""
    return [
        Sample(case, step, answer, questioner.stride)
        for case in cases
        for step, answer in questioner.known.get(case.reference, {}).items()
        if case.last_step
    ]


def usual_step_m(samples: Sequence[Sample]) -> float | None:
    """Return how far the expert usually moves in one answer."""
    lengths_m = [sample.length_m for sample in samples if sample.moves]
    return float(np.median(lengths_m)) if lengths_m else None


def along_reference(samples: Sequence[Sample]) -> AlongReference:
    """Return the agreement of the samples, as a whole and by stage, target and split."""

    def by(name_of: Callable[[Sample], str | None]) -> tuple[GroupAgreement, ...]:
        groups: dict[str | None, list[Sample]] = defaultdict(list)
        for sample in samples:
            groups[name_of(sample)].append(sample)
        return tuple(GroupAgreement(name=n, **_figures(own)) for n, own in groups.items() if n)

    def stage_name(sample: Sample) -> str | None:
        stage = sample.case.stage_after(sample.step)
        return f"{sample.case.task.kind or 'route'}: {stage.name}" if stage else None

    kinds = list(dict.fromkeys(sample.case.task.kind for sample in samples))
    samples = sorted(samples, key=lambda s: (kinds.index(s.case.task.kind), _stage_id(s)))
    return AlongReference(
        **_figures(samples),
        step_m=usual_step_m(samples),
        linear_map=_linear_map([sample for sample in samples if sample.moves]),
        by_stage=by(stage_name),
        by_target=by(lambda sample: sample.case.target),
        by_split=by(lambda sample: sample.case.task.split),
    )


def _stage_id(sample: Sample) -> int:
    stage = sample.case.stage_after(sample.step)
    return stage.id if stage else 0


def _figures(samples: Sequence[Sample]) -> dict[str, Any]:
    moving = [sample for sample in samples if sample.moves]
    values = {
        "error_m": [sample.answer.moved_m(sample.expert) for sample in samples],
        "gain": [float(np.linalg.norm(s.answer.move_m)) / s.length_m for s in moving],
        "direction_error_deg": [sample.direction_error_deg for sample in moving],
        "turn_gain": [s.answer.turn_rad / s.expert.turn_rad for s in samples if s.turns],
    }
    medians = {name: median_of(own) for name, own in values.items() if own}
    intervals = {name: median.interval for name, median in medians.items() if median.n > 1}
    return {"n": len(samples), "intervals": intervals} | {n: m.value for n, m in medians.items()}


def _linear_map(samples: Sequence[Sample]) -> tuple[Vec3, Vec3, Vec3] | None:
    """Return the map with the least sum of distances, so that a few wild answers do not bend it.

    It is None unless the expert moves along all three axes.
    """
    expert_m = np.array([sample.expert.move_m for sample in samples]).reshape(-1, 3)
    answers_m = np.array([sample.answer.move_m for sample in samples]).reshape(-1, 3)
    if len(samples) < 6 or np.linalg.cond(expert_m) > 100:
        return None
    weights = np.ones((len(samples), 1))
    for _ in range(30):
        matrix = np.linalg.lstsq(expert_m * weights, answers_m * weights, rcond=None)[0]
        misses_m = np.linalg.norm(expert_m @ matrix - answers_m, axis=1, keepdims=True)
        weights = 1 / np.sqrt(np.maximum(misses_m, 1e-6))
    x, y, z = matrix.T.round(4) + 0.0
    return vec3(x), vec3(y), vec3(z)
