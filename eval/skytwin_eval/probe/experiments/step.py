"""One step of one flight, asked again: each input changed, and each part of the picture covered."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

import numpy as np

from skytwin_core.files.images import decode_image
from skytwin_core.utils.arrays import Image, vec3
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.redaction import redacted
from skytwin_eval.probe.asking import AnswerPath, OutOfQueriesError, Questioner
from skytwin_eval.probe.cases import Case
from skytwin_eval.probe.changes import InputChange, changes_for, covered
from skytwin_replay.episode.task import Task
from skytwin_replay.runs.probes.result import HeatMap, ProbedAnswer, ProbedStep, StoredPicture

USUAL_QUESTIONS = 7 + 4 * 4
"""The original, a repeat, five changes, and a grid of 4 by 4."""
_MOST_CELLS_A_SIDE = 6
_MOST_REPLY_CHARACTERS = 2000


def decision_step(questioner: Questioner, case: Case, step: int) -> int:
    """Return the step of the answer that a flight was following at a step."""
    steps = len(case.flown.states)
    if not 0 <= step < steps:
        raise SkyTwinError(f"{case.result.path}: its steps are 0 to {steps - 1}, not {step}.")
    step = max(min(step, steps - 2 if case.episode.ending != "stop" else step), 0)
    asked = [decision.step for decision in case.episode.decisions if decision.step <= step]
    return questioner.aligned(max(asked)) if asked else step - step % questioner.stride


def probe_step(
    questioner: Questioner, case: Case, step: int, cases: Sequence[Case]
) -> ProbedStep | None:
    """Ask again at a step of the episode's own flight, as much as the queries allow."""
    history = case.flown
    if questioner.cost(step) > questioner.left:
        return None
    if (original := questioner.answer(case, history, step)) is None:
        return None
    readings, mounts = history.readings(step), history.cameras.mounts
    picture = readings.images()[mounts[0].name] if mounts else None
    answers = [
        replace(
            _stored(original, original, "As it was"),
            prompt=case.task.instruction,
            picture=None if picture is None else StoredPicture.of(picture),
            position_m=vec3(readings.pose.position_m),
        )
    ]
    noise_m, heat_map = 0.0, None
    with suppress(OutOfQueriesError):
        if again := questioner.answer(case, history, step, seed=1):
            answers.append(replace(_stored(again, original, "Asked again"), input="repeat"))
            noise_m = 0.0 if questioner.follows_seed else original.gap_m(again, case)
        for change in changes_for(case, history, step, cases):
            if answer := questioner.answer(case, history, step, change):
                answers.append(_changed(_stored(answer, original, ""), case, step, change))
        if picture is not None:
            heat_map = _heat_map(questioner, case, step, original, picture, noise_m)
    has_first = any(answer.input == "first_image" for answer in answers)
    return ProbedStep(
        episode=case.result.name,
        task_id=case.result.key,
        step=step,
        t_s=readings.t_s,
        answers=tuple(answers),
        first_image=StoredPicture.of(history.first_image()) if has_first else None,
        goal_picture=_goal_picture(case.task),
        heat_map=heat_map,
    )


def _stored(answer: AnswerPath, original: AnswerPath, label: str) -> ProbedAnswer:
    return ProbedAnswer(
        input="original",
        label=label,
        path_m=tuple(vec3(pose.position_m.round(3)) for pose in answer.poses),
        turn_deg=math.degrees(answer.turn_rad),
        moved_m=answer.moved_m(original),
        choice=answer.choice,
        reply=answer.reply and redacted(answer.reply)[:_MOST_REPLY_CHARACTERS],
    )


def _changed(answer: ProbedAnswer, case: Case, step: int, change: InputChange) -> ProbedAnswer:
    """Return an answer with the input that was changed for it."""
    answer = replace(answer, input=change.input, label=change.label)
    readings = change.alter(case.flown.readings(step))
    if change.task:
        if change.input == "prompt":
            answer = replace(answer, label=f"Another target: {change.label}".removesuffix(": "))
            answer = replace(answer, picture=_goal_picture(change.task))
        return replace(answer, prompt=change.task.instruction)
    if change.input == "state":
        return replace(answer, position_m=vec3(readings.pose.position_m))
    camera = case.flown.cameras.mounts[0].name
    image = readings.images()[camera] if change.input == "image" else readings.first_image()
    return replace(answer, picture=StoredPicture.of(image))


def _goal_picture(task: Task) -> StoredPicture | None:
    content = task.goal.picture if task.goal else None
    return StoredPicture.of(decode_image(content, "The goal's picture")) if content else None


def _heat_map(
    questioner: Questioner,
    case: Case,
    step: int,
    original: AnswerPath,
    picture: Image,
    noise_m: float,
) -> HeatMap | None:
    """Cover each cell of the finest grid that the queries allow."""
    cells = math.isqrt(questioner.left // questioner.cost(step))
    cells = min(cells, _MOST_CELLS_A_SIDE, *picture.shape[:2])
    if cells < 2:
        return None
    camera = case.flown.cameras.mounts[0].name
    rows, columns = (
        [slice(*ends) for ends in pairwise(np.linspace(0, size, cells + 1).round().astype(int))]
        for size in picture.shape[:2]
    )
    changes_m = []
    for row in rows:
        covers = (covered(step, camera, row, column) for column in columns)
        answers = [questioner.answer(case, case.flown, step, cover) for cover in covers]
        if None in answers:
            return None
        changes_m.append(tuple(original.gap_m(answer, case) for answer in answers if answer))
    return HeatMap(camera, tuple(changes_m), noise_m)
