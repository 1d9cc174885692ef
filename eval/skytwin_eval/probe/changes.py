"""The ways in which a question changes one input, and leaves the others as they were."""

import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial

import numpy as np

from skytwin_core.files.png import png_bytes
from skytwin_core.geometry.transforms import Pose, wrap
from skytwin_core.utils.arrays import Floats, Image
from skytwin_eval.probe.cases import Case, name_pattern
from skytwin_hil.flight.history import History
from skytwin_hil.interfaces.base import SensorReadings
from skytwin_hil.tasks import viewpoints
from skytwin_hil.tasks.sampling import UnfitError
from skytwin_replay.episode.task import Goal, Task
from skytwin_replay.runs.probes.result import Input
from skytwin_scene.annotations import Landmark
from skytwin_scene.render import renderer_for
from skytwin_scene.scene import Scene

_ELSEWHERE_M = 25.0
_SIDES = 8
_OTHER_WORDS = {
    "fly over": "go above",
    "fly around": "circle",
    "fly to": "go to",
    "come down": "descend",
    "ascend": "climb",
    "circle": "fly around",
    "spiral down": "descend in a spiral",
    "inspect": "examine",
    "examine": "inspect",
    "map": "survey",
    "find": "look for",
    "once": "one time",
    "without touching anything": "and hit nothing",
    "while avoiding obstacles": "and hit nothing",
}
_WORDS = re.compile(rf"\b(?:{'|'.join(_OTHER_WORDS)})\b", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class InputChange:
    """A change to one input. It holds from step 0, so that a policy's memory has it too."""

    input: Input
    label: str
    task: Task | None = None
    task_fields: dict[str, str] | None = None
    """The `aerialdojo` interface's words for the task, where the episode has its own."""
    alter: Callable[[SensorReadings], SensorReadings] = lambda readings: readings


def changes_for(
    case: Case, history: History, step: int, others: Sequence[Case]
) -> list[InputChange]:
    """Return a change to each input that this case has, the most telling first."""
    has_cameras = bool(history.cameras.mounts)
    has_first = has_cameras and case.spec.interface.kind != "aerialdojo"
    names = other_names(case, others)
    changes = [
        other_picture(history) if has_cameras else None,
        max(names[:4], key=partial(_angle_to_rad, case, history, step), default=None),
        other_first_picture(history) if has_first else None,
        shifted_state(case),
        paraphrase(case),
    ]
    return [change for change in changes if change]


def other_picture(history: History) -> InputChange:
    """Return the change that gives every camera, and its depth, the view from another place."""

    def alter(readings: SensorReadings) -> SensorReadings:
        view = _elsewhere(history, readings.step)
        images, depths_m = partial(view.images, 0), partial(view.depths_m, 0)
        return replace(readings, images=cache(images), depths_m=cache(depths_m))

    return InputChange("image", "Another picture", alter=alter)


def other_first_picture(history: History) -> InputChange:
    first_image = _elsewhere(history, 0).first_image
    alter = partial(replace, first_image=first_image)
    return InputChange("first_image", "Another first picture", alter=alter)


def made_up_pictures() -> list[InputChange]:
    """Return changes to pictures that are unlike any view, each with a depth of its own."""
    colours = np.random.default_rng(0).integers(0, 2, (8, 8, 3), np.uint8) * np.uint8(255)
    return [
        _made_up("a black picture", np.zeros_like(colours), 0.5),
        _made_up("a picture of coloured squares", colours, 3.0),
        _made_up("a white picture", np.full_like(colours, 255), 60.0),
    ]


def shifted_state(case: Case) -> InputChange:
    """Return the change that tells the policy a position to the left of its start's heading."""
    distance_m, yaw_rad = 2 * case.rules.tolerance_m, case.reference.states[0].actual.yaw_rad
    shift_m = distance_m * np.array([-math.sin(yaw_rad), math.cos(yaw_rad), 0.0])

    def shifted(pose: Pose) -> Pose:
        return Pose(pose.position_m + shift_m, pose.wxyz)

    def alter(readings: SensorReadings) -> SensorReadings:
        earlier = tuple(map(shifted, readings.earlier))
        return replace(readings, pose=shifted(readings.pose), earlier=earlier)

    return InputChange("state", f"Position shifted by {distance_m:g} m", alter=alter)


def covered(step: int, camera: str, rows: slice, columns: slice) -> InputChange:
    """Return the change that covers a part of one step's picture with its mean colour."""

    def cover(images: Callable[[], dict[str, Image]]) -> dict[str, Image]:
        pictures = images()
        pictures[camera][rows, columns] = pictures[camera].mean(axis=(0, 1)).round()
        return pictures

    def alter(readings: SensorReadings) -> SensorReadings:
        if readings.step != step:
            return readings
        return replace(readings, images=cache(partial(cover, readings.images)))

    return InputChange("image", "Part of the picture covered", alter=alter)


def paraphrase(case: Case) -> InputChange | None:
    """Return the instruction in other words, with the target's name kept."""
    text = case.task.instruction
    name = name_pattern(case.target).search(text) if case.target else None

    def other(found: re.Match[str]) -> str:
        if name and name.start() <= found.start() < name.end():
            return found[0]
        words = _OTHER_WORDS[found[0].lower()]
        return words.capitalize() if found[0][0].isupper() else words

    if not text or "task_fields" in case.episode.settings:
        return None
    said = _WORDS.sub(other, text)
    if said == text:
        said = f"{'Look for this' if case.task.is_search else 'Please do this'}: {text}"
    return InputChange(
        "paraphrase", "The same in other words", replace(case.task, instruction=said)
    )


def other_names(case: Case, others: Sequence[Case]) -> list[InputChange]:
    """Return the case's task with each other target. Those that the run names come first."""
    near = [other for other in others if other.scene is case.scene and other.target != case.target]
    if case.task.is_search:
        return _other_goals(case, near)
    text, pattern = case.task.instruction, name_pattern(case.target or "")
    alike = [other for other in near if other.task.kind == case.task.kind]
    if not (case.target and pattern.search(text)):
        # The scene does not know its name, so only another task's whole instruction can differ.
        kin = [other for other in others if other.task.kind == case.task.kind]
        prompts = {o.task.instruction: o.target or "" for o in kin if o.task.instruction != text}
        return [_named(case, name, prompt) for prompt, name in prompts.items()]
    names = dict.fromkeys([*(other.target for other in alike if other.target), *names_like(case)])
    return [
        _named(case, name, name.join(pattern.split(text))) for name in names if name != case.target
    ]


def names_like(case: Case) -> list[str]:
    """Return the names of the scene's places that are of the same sort as the target."""
    own = case.places.get(case.target or "")
    for sort in (case.scene.landmarks, case.scene.objects):
        if own in sort:
            return [place.name for place in sort]
    return [name for name, place in case.places.items() if own and place.category == own.category]


def _made_up(label: str, squares: Image, depth_m: float) -> InputChange:
    """Return the change that stretches some squares over every picture, the first one too."""

    def painted(image: Image) -> Image:
        rows, columns = (np.arange(size) * len(squares) // size for size in image.shape[:2])
        return np.asarray(squares[rows][:, columns])

    def alter(seen: SensorReadings) -> SensorReadings:
        return replace(
            seen,
            images=cache(lambda: {name: painted(own) for name, own in seen.images().items()}),
            depths_m=lambda: {n: np.full_like(own, depth_m) for n, own in seen.depths_m().items()},
            first_image=lambda: painted(seen.first_image()),
        )

    return InputChange("image", label, alter=alter)


def _named(case: Case, name: str, instruction: str) -> InputChange:
    return InputChange("prompt", name, replace(case.task, instruction=instruction))


def _other_goals(case: Case, others: Sequence[Case]) -> list[InputChange]:
    """Return a search with the goal of each other one, and then with each object of the scene."""
    own, changes = case.task.goal, {}
    for other in others:
        if (goal := other.task.goal) and own and bool(goal.picture) == bool(own.picture):
            task = replace(case.task, goal=goal, instruction=other.task.instruction)
            fields = other.spec.interface.settings.get("task_fields")
            changes[goal.name] = InputChange("prompt", goal.name, task, fields)
    for place in case.scene.objects or case.scene.landmarks:
        if own and place.name != own.name and place.name not in changes:
            picture = _picture_of(case.scene, place) if own.picture and len(changes) < 2 else None
            if bool(picture) == bool(own.picture):
                said = (
                    case.task.instruction if picture else place.description or f"The {place.name}."
                )
                goal = Goal(place.position_m, place.name, picture)
                task = replace(case.task, goal=goal, instruction=said)
                changes[place.name] = InputChange("prompt", place.name, task, {})
    return list(changes.values())


@lru_cache(maxsize=16)
def _picture_of(scene: Scene, place: Landmark) -> bytes | None:
    """Return a goal's picture of one of the scene's objects, unless no side of it can be seen."""
    mesh, renderer = scene.mesh, renderer_for(scene)
    if mesh is None or renderer is None:
        return None
    for side in range(_SIDES):
        with suppress(UnfitError):
            subject = viewpoints.SearchTarget.of(place, scene, mesh)
            view = viewpoints.camera(mesh, subject, side * math.tau / _SIDES)
            return png_bytes(renderer.render([view])[0])
    return None


def _angle_to_rad(case: Case, history: History, step: int, change: InputChange) -> float:
    """Return the angle between the target and a change's target, as seen from a step."""
    own, other = (case.places.get(name or "") for name in (case.target, change.label))
    if own is None or other is None:
        return 0.0
    x, y, _ = history.states[step].actual.position_m
    first, second = (math.atan2(p.position_m[1] - y, p.position_m[0] - x) for p in (own, other))
    return abs(wrap(first - second))


def _elsewhere(history: History, step: int) -> History:
    """Return a history of one pose that is far from a step's, and faces another way.

    A pose of the same flight is in the open air. If that stays in one place, one above it is used.
    """
    here = history.states[step].actual
    positions_m: Floats = np.array([state.actual.position_m for state in history.states])
    there_m = positions_m[np.linalg.norm(positions_m - here.position_m, axis=1).argmax()]
    if np.linalg.norm(there_m - here.position_m) < _ELSEWHERE_M / 5:
        there_m = there_m + np.array([0.0, 0.0, _ELSEWHERE_M])
    # With only three headings, many steps share a view, which is then rendered once.
    yaw_rad = (round(here.yaw_rad / math.tau * 3) + 1) % 3 * math.tau / 3
    return History.along([Pose.level(there_m, wrap(yaw_rad))], 1.0, history.cameras)
