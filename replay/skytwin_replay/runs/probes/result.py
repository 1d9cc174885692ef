"""What a probe found, as plain data. Positions are in the scene frame, and None is unknown."""

import base64
from dataclasses import dataclass, field
from typing import Literal

from skytwin_core.files.images import decode_image
from skytwin_core.files.png import png_bytes
from skytwin_core.utils.arrays import Image, Vec3

FindingKind = Literal[
    "action_scale",
    "axes",
    "turn_units",
    "ignores_image",
    "ignores_prompt",
    "wrong_grounding",
    "stage_transition",
    "noisy",
    "underfit",
]
Input = Literal["image", "first_image", "prompt", "paraphrase", "state"]
"""What a question changes. In a search, `prompt` is the goal: its words, or its picture."""


@dataclass(frozen=True)
class Estimate:
    """A figure, with its 95 % interval and the number of answers or trials behind it."""

    value: float
    interval: tuple[float, float]
    n: int


@dataclass(frozen=True)
class ProbeFinding:
    """A defect of the policy."""

    kind: FindingKind
    text: str
    """What was found, with its evidence."""
    advice: str
    """What to try next."""
    measure: str
    """What `value` and `interval` measure, with the unit."""
    value: float
    interval: tuple[float, float]
    n: int
    targets: tuple[str, ...] = ()
    """The names that it concerns, for `wrong_grounding`."""
    stages: tuple[str, ...] = ()
    """The stage that is not left and the one after it, for `stage_transition`."""


@dataclass(frozen=True, kw_only=True)
class Agreement:
    """How answers on the expert's route compare with the expert's. Each figure is a median."""

    n: int = 0
    error_m: float | None = None
    """Between the ends of the two answers."""
    gain: float | None = None
    """The answer's length over the expert's."""
    direction_error_deg: float | None = None
    turn_gain: float | None = None
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    """The 95 % interval of each figure, by its name."""


@dataclass(frozen=True, kw_only=True)
class GroupAgreement(Agreement):
    """The agreement within one stage, target or split."""

    name: str


@dataclass(frozen=True, kw_only=True)
class AlongReference(Agreement):
    """The agreement over all the episodes, and by group."""

    step_m: float | None = None
    """How far the expert usually moves in one answer."""
    linear_map: tuple[Vec3, Vec3, Vec3] | None = None
    """The rows of the matrix that best takes the expert's move to the policy's."""
    by_stage: tuple[GroupAgreement, ...] = ()
    by_target: tuple[GroupAgreement, ...] = ()
    by_split: tuple[GroupAgreement, ...] = ()


@dataclass(frozen=True)
class Reliance:
    """How far the end of an answer moves, on average, when one input is changed."""

    image: float | None = None
    first_image: float | None = None
    prompt: float | None = None
    paraphrase: float | None = None
    state: float | None = None


@dataclass(frozen=True)
class InputEffect:
    """What changing one input does, beside what asking again does."""

    input: Input
    moved_m: Estimate
    turned_deg: Estimate
    beyond_noise_m: Estimate
    """The change less that from asking again. A turn counts too: see docs/reference/probing.md."""
    changed_choices: Estimate | None = None
    """The share of choices that changed, where an action is one of a few."""


@dataclass(frozen=True)
class NameReading:
    """Which place the policy takes a target's name to mean."""

    name: str
    is_right: bool | None
    miss_deg: Estimate
    """The angle between its answers and the way to that target."""
    place: str | None = None
    position_m: tuple[float, float] | None = None
    """Where its answers meet, seen from above. A spot with no name has this too."""


@dataclass(frozen=True)
class StageTrial:
    """A short flight by the policy alone, from a point on the expert's route."""

    episode: str
    task: str | None
    stage: str
    next_stage: str | None
    """None for a flight of the stage itself. Otherwise it tests the hand-over to this stage."""
    passed: bool
    first_step: int
    rows_followed: int
    rows_asked: int
    path_m: tuple[Vec3, ...]


@dataclass(frozen=True)
class StoredPicture:
    """A picture that the policy was shown."""

    png_base64: str

    @staticmethod
    def of(image: Image) -> "StoredPicture":
        return StoredPicture(base64.b64encode(png_bytes(image)).decode())

    def load(self) -> Image:
        return decode_image(base64.b64decode(self.png_base64), "A probe's picture")


@dataclass(frozen=True)
class ProbedAnswer:
    """One question at a step, and the answer. An input that is None was not changed."""

    input: Input | Literal["original", "repeat"]
    label: str
    path_m: tuple[Vec3, ...]
    """From the drone's position through each step that would be flown. A stop has one point."""
    turn_deg: float
    moved_m: float
    """From the end of the original answer."""
    choice: str | None = None
    """The action's name, where an action is one of a few."""
    reply: str | None = None
    prompt: str | None = None
    picture: StoredPicture | None = None
    """The first camera's picture, the first picture or the goal's picture, as `input` says."""
    position_m: Vec3 | None = None
    """The position that the policy was told."""


@dataclass(frozen=True)
class HeatMap:
    """How far the answer moves when each cell of a picture is covered, in rows from the top."""

    camera: str
    change_m: tuple[tuple[float, ...], ...]
    noise_m: float
    """The change from asking again. A cell at or under this shows nothing."""


@dataclass(frozen=True)
class ProbedStep:
    """One step of one episode, asked again with each input changed."""

    episode: str
    """Its name, as in `Result.name`."""
    task_id: str
    """Its `Result.key`. Under that name, it would be removed as a secret."""
    step: int
    t_s: float
    answers: tuple[ProbedAnswer, ...]
    """The first is the original, with its prompt, picture and position."""
    first_image: StoredPicture | None = None
    """The original first picture, if an answer changes it."""
    goal_picture: StoredPicture | None = None
    heat_map: HeatMap | None = None
    """It lies over the original answer's picture."""


@dataclass(frozen=True, kw_only=True)
class Probe:
    """All that one probe of one policy found. It is what `probe --json` writes."""

    format: Literal[1] = 1
    queries: int
    budget: int
    policy: str
    interface: str
    episodes: tuple[str, ...]
    """The names of the episodes that the questions came from."""
    only_step: int | None = None
    """The step that was asked for, if only one was probed. Such a probe has no findings."""
    has_memory: bool | None = None
    noise_m: float | None = None
    """The mean distance between the ends of two answers to one observation."""
    along_reference: AlongReference = field(default_factory=AlongReference)
    reliance_m: Reliance = field(default_factory=Reliance)
    findings: tuple[ProbeFinding, ...] = ()
    effects: tuple[InputEffect, ...] = ()
    names: tuple[NameReading, ...] = ()
    stages: tuple[StageTrial, ...] = ()
    steps: tuple[ProbedStep, ...] = ()
    notes: tuple[str, ...] = ()
    """What could not be established, and why."""
    finished: bool = True
    """False if the policy or its server failed, or the user interrupted, before the end."""
