"""Each stage from its start: short flights by the policy alone, from the expert's route."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

import numpy as np

from skytwin_core.geometry.transforms import Pose, wrap
from skytwin_core.utils.arrays import Floats, vec3
from skytwin_eval.probe.asking import ProbeTrial, Questioner
from skytwin_eval.probe.cases import Case
from skytwin_replay.episode.task import Stage
from skytwin_replay.runs.probes.result import StageTrial

_MOST_ANSWERS = 12
"""A longer stage is flown only this far."""
_SLOWEST = 2.5
"""A flight gets this many times the expert's steps."""
_PATIENCE = 15
"""A flight ends after this many steps with no progress."""
_PAST_THE_END = 3.0
"""A hand-over is flown until this many tolerances from the end of the stage."""
_MOST_TRIES = 5


@dataclass(eq=False)
class StageTests:
    """The flights so far."""

    trials: list[StageTrial] = field(default_factory=list)
    stuck: dict[tuple[str | None, str, str], list[tuple[Case, StageTrial, bool]]] = field(
        default_factory=lambda: defaultdict(list)
    )
    """Each hand-over's flights, and whether each came to the stage's end and got no further."""
    unconfirmed: list[str] = field(default_factory=list)

    def fly(self, questioner: Questioner, cases: Sequence[Case]) -> None:
        """Fly each hand-over and each stage of each kind of task. Try a failed hand-over again."""
        kinds: dict[str | None, list[Case]] = defaultdict(list)
        for case in cases:
            if case.stages:
                kinds[case.task.kind].append(case)
        plans = [[(own, stage) for stage in _most_doubted(own)] for own in kinds.values()]
        stages = [entry for turn in zip_longest(*plans) for entry in turn if entry]
        for own, stage in stages:
            if own[0].task.kind != "traversal":  # It may take any way, so it has no hand-over.
                self._hand_overs(questioner, own, stage.name)
        for own, stage in stages:
            self._stage(questioner, own[0], stage)

    def _stage(self, questioner: Questioner, case: Case, stage: Stage) -> None:
        if any(
            (t.task, t.stage, t.next_stage) == (case.task.kind, stage.name, None)
            for t in self.trials
        ):
            return
        # It starts just inside, as the stage's first pose is also the last of the stage before.
        inside = stage.first and stage.first + min(1, (stage.last - stage.first) // 4)
        first = (
            questioner.aligned(inside + questioner.stride - 1) if questioner.has_memory else inside
        )
        last = min(stage.last, first + _MOST_ANSWERS * questioner.stride, case.last_step + 1)
        if first < last and (flown := _flight(questioner, case, first, last, False)):
            self.trials.append(_trial(case, stage, None, first, last, *flown))

    def _hand_overs(self, questioner: Questioner, cases: Sequence[Case], name: str) -> None:
        """Fly out of a stage. While that fails, try other episodes and other starts.

        The first failure is flown again after its whole history, in case the policy has a memory
        that shows only here, such as a count of laps.
        """
        tries: list[tuple[Case, StageTrial, bool]] = []
        for case, stage, lead in _starts(cases, name, questioner):
            outcome, needs_history = _hand_over(questioner, case, stage, lead, False), False
            if (
                outcome
                and outcome[1]
                and not (any(stuck for *_, stuck in tries) or questioner.has_memory)
            ):
                confirmed = _hand_over(questioner, case, stage, lead, True)
                if confirmed is None:
                    self.unconfirmed.append(f"{case.task.kind}: {name}")
                outcome = confirmed if confirmed is None or confirmed[0].passed else outcome
                needs_history = bool(outcome and outcome[0].passed)
            if outcome is None:
                break
            tries.append((case, *outcome))
            self.trials.append(outcome[0])
            self.stuck[case.task.kind, name, str(outcome[0].next_stage)].append(tries[-1])
            is_enough = len(tries) > 1 or not stage.main or questioner.has_memory
            if needs_history or (is_enough and 2 * sum(t.passed for _, t, _ in tries) > len(tries)):
                return
        if tries:
            case = tries[0][0]
            for stage in case.stages:
                if stage.name in (name, tries[0][1].next_stage):
                    self._stage(questioner, case, stage)


def follow_whole_route(questioner: Questioner, case: Case, trial: ProbeTrial) -> list[Pose] | None:
    """Let the policy fly from the start, and return its poses if it follows the route."""
    last = case.last_step + 1
    flown = _flight(questioner, case, 0, last, False, trial)
    return flown[1] if flown and _is_far_enough(case, 0, last, flown[0]) else None


def _most_doubted(cases: Sequence[Case]) -> list[Stage]:
    """Return the first case's stages: first those in or before which the run's flights failed."""
    failed = [case.result.diagnosis.stage for case in cases if case.result.diagnosis]

    def doubt(stage: Stage) -> int:
        return failed.count(stage.id) + failed.count(stage.id + 1)

    return sorted(cases[0].stages, key=doubt, reverse=True)


def _starts(
    cases: Sequence[Case], name: str, questioner: Questioner
) -> Iterator[tuple[Case, Stage, int]]:
    """Yield the cases that have a stage, with how many steps before its end to start."""
    having = [(case, stage) for case in cases for stage in case.stages[:-1] if stage.name == name]
    for number in range(_MOST_TRIES if having else 0):
        turn, at = divmod(number, len(having))
        yield *having[at], 3 + turn * (questioner.stride if questioner.has_memory else 2)


def _hand_over(
    questioner: Questioner, case: Case, stage: Stage, lead: int, with_history: bool
) -> tuple[StageTrial, bool] | None:
    """Return a flight over a stage's end, and whether it came to that end and got no further."""
    poses = [state.actual for state in case.reference.states[: case.last_step + 2]]
    if stage.last + 1 >= len(poses):
        return None
    away = _tolerances(case, poses[stage.last], stage.last, len(poses) - 1)
    if away.max() < 1.5:
        return None
    last = stage.last + int(np.argmax(away >= min(_PAST_THE_END, away.max())))
    first = max(stage.last - lead, 0)
    first -= first % questioner.stride if with_history or questioner.has_memory else 0
    if (flown := _flight(questioner, case, first, last, with_history)) is None:
        return None
    after = case.stages[case.stages.index(stage) + 1]
    trial = _trial(case, stage, after, first, last, *flown)
    came = min(_tolerances(case, pose, stage.last, stage.last)[0] for pose in flown[1]) <= 1
    is_stuck = came and flown[0] - stage.last < 0.5 * (last - stage.last)
    return trial, bool(is_stuck and not trial.passed)


def _flight(
    questioner: Questioner,
    case: Case,
    first: int,
    last: int,
    with_history: bool,
    trial: ProbeTrial | None = None,
) -> tuple[int, list[Pose]] | None:
    """Let the policy fly from one row towards another, and return the row reached and its poses.

    The vehicle is wherever it is told to be, so only the policy is tested. The flight ends where
    it leaves the rules' corridor. It is None if the queries would not last, or the policy fails.
    """
    stride, history = questioner.stride, case.reference
    steps = math.ceil(_SLOWEST * (last - first))
    with_history |= questioner.has_memory
    if (first // stride if with_history else 0) + math.ceil(
        (last - first) / stride
    ) > questioner.left:
        return None
    trial, step, reached = trial or ProbeTrial(questioner, case), first, first
    if with_history and first and first - stride not in trial.follow(history, first - stride):
        return None
    poses = [history.states[first].actual]
    gained_at = first
    while step < min(first + steps, gained_at + max(_PATIENCE, 2 * stride)):
        if not questioner.left or trial.ask(history, step) is None or trial.command is None:
            return None
        moves, before = trial.command.moves, reached
        for move in moves:
            for pose in _on_the_way(poses[-1], move.target(poses[-1]), case.rules.tolerance_m):
                ahead = max(reached + 2 * _MOST_ANSWERS, last)
                away = _tolerances(case, pose, max(reached - 2, 0), ahead)
                if away.min() > 1:
                    return reached, [*poses, pose]
                reached = max(reached, max(reached - 2, 0) + int(away.argmin()))
                if _is_far_enough(case, first, last, reached):
                    return reached, [*poses, pose]
            poses.append(pose)
        if not moves:
            break
        history = history.continued(step, poses[-len(moves) :], case.step_s)
        step += len(moves)
        gained_at = step if reached > before else gained_at
    return reached, poses


def _on_the_way(start: Pose, end: Pose, spacing_m: float) -> Iterator[Pose]:
    """Yield poses along a move, and last its end. A waypoint may be a whole stage ahead."""
    way_m = end.position_m - start.position_m
    parts = math.ceil(float(np.linalg.norm(way_m)) / spacing_m)
    for part in range(1, parts):
        yield Pose(start.position_m + way_m * part / parts, end.wxyz)
    yield end


def _tolerances(case: Case, pose: Pose, first: int, last: int) -> Floats:
    """Return how far a pose is from each of some rows, in the rules' tolerances."""
    route, rules, rows = case.task.route, case.rules, slice(first, last + 1)
    assert route is not None
    off_m = np.linalg.norm(route.positions_m[rows] - pose.position_m, axis=1)
    turned = np.abs(wrap(route.yaw_rad[rows] - pose.yaw_rad)) / math.radians(rules.tolerance_deg)
    # The lesser of the two breaks ties, so that a turn on the spot makes progress too.
    off = off_m / rules.tolerance_m
    return np.asarray(np.maximum(off, turned) + 1e-3 * np.minimum(off, turned))


def _is_far_enough(case: Case, first: int, last: int, reached: int) -> bool:
    return reached - first >= math.floor(case.rules.followed_share * (last - first) + 0.5)


def _trial(
    case: Case,
    stage: Stage,
    after: Stage | None,
    first: int,
    last: int,
    reached: int,
    poses: Sequence[Pose],
) -> StageTrial:
    return StageTrial(
        episode=case.result.name,
        task=case.task.kind,
        stage=stage.name,
        next_stage=after.name if after else None,
        passed=_is_far_enough(case, first, last, reached),
        first_step=first,
        rows_followed=min(reached, last) - first,
        rows_asked=last - first,
        path_m=tuple(vec3(pose.position_m.round(3)) for pose in poses),
    )
