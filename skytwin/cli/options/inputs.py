"""The options that name episodes and their surroundings, shared by several commands."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypedDict, TypeVar

from typer import Argument, Option
from typing_extensions import Unpack

from skytwin_core.utils.errors import SkyTwinError

if TYPE_CHECKING:
    from skytwin_replay.episode.scoring_config import RuleChoice
    from skytwin_replay.readers.base import Skipped
    from skytwin_replay.runs.run import Run

log = logging.getLogger("skytwin")

_Command = TypeVar("_Command", bound=Callable[..., None])

SCENE_HELP = (
    "The scene: a scene folder, a scene.toml, a splat file, a mesh file, or `demo` for the "
    "built-in town."
)
_RULES = (
    "A TOML file of the tolerances that decide success. By default, a suite's episodes use the "
    "suite's own. `skytwin examples` copies out a sample, configs/rules.toml."
)
_MOST_LINES = 10
_IN_THE_JSON = ", which `skytwin score --json` lists"
_PATHS = "Episode files or flight logs, or folders that hold them."
_SCENES = "A folder of several scenes. Each episode uses the one that has its scene's name."
_STAGES = "HUGE-Bench's stage_annotations folder, which gives its episodes their stages."
_TASKS = "The AerialDojo dataset, or a folder within it, which gives its results their tasks."
_RADIUS = "How near its goal a search must stop to succeed, in metres. By default 3."

PathsArgument = Annotated[list[Path], Argument(metavar="PATH...", help=_PATHS)]
SceneOption = Annotated[str | None, Option("--scene", metavar="S", help=SCENE_HELP)]
ScenesOption = Annotated[Path | None, Option("--scenes", metavar="DIR", help=_SCENES)]
StagesOption = Annotated[Path | None, Option("--stages", metavar="DIR", help=_STAGES)]
TasksOption = Annotated[Path | None, Option("--tasks", metavar="DIR", help=_TASKS)]
RulesOption = Annotated[Path | None, Option("--rules", metavar="FILE", help=_RULES)]
RadiusOption = Annotated[float | None, Option("--radius", metavar="M", help=_RADIUS)]
JsonOption = Annotated[
    Path | None, Option("--json", metavar="FILE", help="Also write the results to this JSON file.")
]

_LOGS = "Flight logs"
_ORIGIN = (
    "Place a log's origin at this point of the scene, in metres, and ignore its GPS. Without Z, "
    "the point is on the mesh."
)
_HEADING = "The direction of a log's north, in degrees clockwise from the scene's +y axis."
_HEIGHTS_FROM = (
    "What a log's heights count from, if it does not say or is wrong: `takeoff`, `sea`, or the "
    "scene's z at which they are zero."
)
_REFERENCE = (
    "Score logs against this route: a mission, a CSV of waypoints, an episode, another log, or a "
    "generated task such as `orbit-h#SEED`."
)
_CAMERA_PITCH = (
    "The pitch of the camera view that is rendered for a log, in degrees. By default -20; -90 "
    "looks straight down."
)
_MSGS = "A folder of `.msg` files, such as px4_msgs/msg, for bags that store no definitions."
MsgsOption = Annotated[Path | None, Option(metavar="DIR", help=_MSGS, rich_help_panel=_LOGS)]
OriginOption = Annotated[str | None, Option(metavar="X,Y[,Z]", help=_ORIGIN, rich_help_panel=_LOGS)]
HeadingOption = Annotated[float | None, Option(metavar="DEG", help=_HEADING, rich_help_panel=_LOGS)]
HeightsFromOption = Annotated[
    str | None, Option(metavar="WHAT", help=_HEIGHTS_FROM, rich_help_panel=_LOGS)
]
ReferenceOption = Annotated[str | None, Option(metavar="R", help=_REFERENCE, rich_help_panel=_LOGS)]
CameraPitchOption = Annotated[
    float | None, Option(metavar="DEG", help=_CAMERA_PITCH, rich_help_panel=_LOGS)
]


class LoadFlags(TypedDict, total=False):
    """The flags that say how to load a run. They are the arguments of `load_options`."""

    scene: SceneOption
    scenes: ScenesOption
    stages: StagesOption
    tasks: TasksOption
    origin: OriginOption
    heading: HeadingOption
    heights_from: HeightsFromOption
    reference: ReferenceOption
    camera_pitch: CameraPitchOption
    msgs: MsgsOption


def with_load_flags(*left_out: str) -> Callable[[_Command], _Command]:
    """Show a command's `**flags` to typer as the `LoadFlags`, apart from those left out.

    In the help, they stand where the command's signature has its `*`.
    """
    flags = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=option)
        for name, option in LoadFlags.__annotations__.items()
        if name not in left_out
    ]

    def decorate(command: _Command) -> _Command:
        own = [p for p in signature(command).parameters.values() if p.kind != p.VAR_KEYWORD]
        vars(command)["__signature__"] = Signature(sorted(flags + own, key=lambda p: p.kind))
        return command

    return decorate


def read_rules(file: Path | None, radius_m: float | None) -> "RuleChoice":
    from skytwin_core.files.access import read_toml
    from skytwin_core.utils.validation import validated
    from skytwin_replay.episode.scoring_config import OwnRules, ScoringConfig

    rules = (
        validated(ScoringConfig, read_toml(file, "rules file"), file) if file else ScoringConfig()
    )
    if radius_m is not None:
        rules = validated(ScoringConfig, asdict(rules) | {"goal_radius_m": radius_m}, "--radius")
    return rules if file else OwnRules(radius_m)


def open_runs(
    groups: Sequence[Sequence[Path]],
    rules: "RuleChoice",
    each_needed: bool = True,
    **flags: Unpack[LoadFlags],
) -> list["Run"]:
    """Load one run for each group of paths. Finding nothing readable is an error.

    Unless `each_needed`, it is enough that one has episodes, is a suite with more to fly, or is a
    folder that is still empty.
    """
    from skytwin.api.loading import load_options
    from skytwin_replay.runs.index_reader import UnfinishedRun
    from skytwin_replay.runs.run import load_run

    for name, path in (("stages", flags.get("stages")), ("tasks", flags.get("tasks"))):
        if path is not None and not path.exists():
            raise SkyTwinError(f"{path}: no such folder. Check --{name}.")
    options = load_options(rules=rules, **flags)
    runs = [load_run(paths, options) for paths in groups]
    empty = [run for run in runs if not run.results]
    is_awaited = any(isinstance(item, UnfinishedRun) for run in empty for item in run.skipped)
    is_awaited |= any(map(is_still_empty, empty))
    if empty and (each_needed or (len(empty) == len(runs) and not is_awaited)):
        raise SkyTwinError("\n".join(line for run in empty for line in skipped_lines(run.skipped)))
    return runs


def is_still_empty(run: "Run") -> bool:
    """Return whether a run is a folder with no file in it, to which flights may yet be written."""
    from skytwin_replay.runs.discover import files_under

    errors: list[OSError] = []
    folders = not run.results and all(path.is_dir() for path in run.paths)
    return folders and not any(files_under(path, errors) for path in run.paths) and not errors


def report_problems(run: "Run", *, after_summary: bool = False) -> None:
    """Log each distinct note once, and then what was skipped.

    A run's printed summary has already said why collisions were not checked.
    """
    from skytwin_replay.analysis.collisions.reasons import as_note
    from skytwin_replay.runs.summary import counted

    summarised = counted(run.table).traits.counts() if after_summary else ()
    told = {
        as_note(each.why_unchecked) for each in summarised if each.why_unchecked and each.started
    }
    counts: Counter[str] = Counter()
    names: dict[str, str] = {}
    for notes, rows in run.table.traits.map(lambda each: each.notes).rows().items():
        for note in (note for note in notes if note not in told):
            counts[note] += len(rows)
            names[note] = run.table.name[rows[0]]
    lines = [
        f"Note ({names[note] if n == 1 else f'{n} episodes'}): {note}"
        for note, n in counts.most_common()
    ]
    skipped = [f"Skipped: {line}" for line in skipped_lines(run.skipped)]
    for line in _capped(lines, _IN_THE_JSON) + skipped:
        log.warning("%s", line)


def skipped_lines(skipped: Sequence["Skipped"], where: str = _IN_THE_JSON) -> list[str]:
    """Return a line for each distinct reason that episodes were skipped."""
    reasons = Counter(item.reason for item in skipped)
    lines = [text if n == 1 else f"{text} ({n} episodes)" for text, n in reasons.items()]
    return _capped(lines, where)


def _capped(lines: list[str], where: str) -> list[str]:
    extra = len(lines) - _MOST_LINES
    return lines if extra <= 1 else [*lines[:_MOST_LINES], f"… and {extra:,} more{where}."]
