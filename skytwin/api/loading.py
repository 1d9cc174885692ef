"""Turns the arguments of a command, or of `skytwin.score`, into `LoadOptions`."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal

from skytwin_core.files.access import expanded
from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.analysis.logs.registration import Placement
from skytwin_replay.episode.episode import Episode
from skytwin_replay.episode.scene_resolver import SceneResolver
from skytwin_replay.episode.scoring_config import OwnRules, RuleChoice
from skytwin_replay.episode.task_kinds import TASKS, TaskKind
from skytwin_replay.episode.trajectory import FARTHEST_M
from skytwin_replay.readers.base import LoadOptions
from skytwin_replay.runs.discover import files_under
from skytwin_scene.scene import Scene


def load_options(
    *,
    scene: str | Path | None = None,
    scenes: str | Path | None = None,
    stages: str | Path | None = None,
    tasks: str | Path | None = None,
    rules: RuleChoice | None = None,
    origin: Sequence[float] | str | None = None,
    heading: float | None = None,
    heights_from: str | float | None = None,
    reference: str | Path | None = None,
    camera_pitch: float | None = None,
    msgs: str | Path | None = None,
) -> LoadOptions:
    """Check a user's arguments, open the scene and read the reference."""
    options = LoadOptions(
        SceneResolver(scene, _optional_path(scenes)),
        _optional_path(stages),
        _optional_path(tasks),
        rules or OwnRules(),
        Placement(None if origin is None else _origin_m(origin), heading, _datum(heights_from)),
        camera_pitch_deg=camera_pitch,
        msg_files=() if msgs is None else _msg_files(expanded(msgs)),
    )
    if heading is not None and not math.isfinite(heading):
        raise SkyTwinError("--heading takes degrees, clockwise from the scene's +y.")
    if camera_pitch is not None and not -90 <= camera_pitch <= 90:
        raise SkyTwinError("--camera-pitch takes degrees from -90, straight down, to 90.")
    episode, files = _reference(str(reference), options) if reference else (None, ())
    return replace(options, reference=episode, reference_files=files)


def _msg_files(folder: Path) -> tuple[Path, ...]:
    if files := tuple(file for file in files_under(folder) if file.suffix == ".msg"):
        return files
    raise SkyTwinError(
        f"{folder}: no `.msg` file is there. --msgs takes a folder of them, such as px4_msgs/msg."
    )


def _optional_path(path: str | Path | None) -> Path | None:
    return None if path is None else expanded(path)


def _origin_m(given: Sequence[float] | str) -> tuple[float, ...]:
    with suppress(ValueError, TypeError):
        origin_m = tuple(map(float, given.split(",") if isinstance(given, str) else given))
        if len(origin_m) in (2, 3) and all(abs(value) <= FARTHEST_M for value in origin_m):
            return origin_m
    raise SkyTwinError("--origin takes X,Y or X,Y,Z in the scene's metres, such as 12.5,-40.")


def _datum(given: str | float | None) -> Literal["sea", "takeoff"] | float | None:
    if given is None:
        return None
    if given in ("sea", "takeoff", "take-off"):
        return "sea" if given == "sea" else "takeoff"
    with suppress(ValueError, TypeError):
        if abs(z_m := float(given)) <= FARTHEST_M:
            return z_m
    raise SkyTwinError("--heights-from takes `takeoff`, `sea`, or a z in the scene's metres.")


def _reference(address: str, options: LoadOptions) -> tuple[Episode, tuple[Path, ...]]:
    """Return the reference episode, and the files that it was read from.

    `KIND` or `KIND#SEED` is the task that `fly` would generate, unless a file has that name.
    """
    from skytwin_replay.readers.missions.task_file import is_task_file
    from skytwin_replay.runs.addresses import source_at

    name, _, seed = address.partition("#")
    if name not in TASKS or Path(name).exists():
        _, source = source_at(address, options)
        if is_task_file(source.path):
            return _own(source.path, options.scenes.find(None, None)), source.files
        return source.read(), source.files
    return _generated(name, seed or "0", options.scenes.find(None, None)), ()


def _own(path: Path, scene: Scene | None) -> Episode:
    from skytwin_hil.tasks.own import own_task

    if scene is None:
        raise SkyTwinError(f"{path}: a task file's task is set in a scene. Pass --scene.")
    return Episode(path, own_task(path, scene)[0], scene.name, scene.source)


def _generated(kind: TaskKind, seed: str, scene: Scene | None) -> Episode:
    from skytwin_hil.tasks import generate_task

    if scene is None:
        raise SkyTwinError(f"--reference {kind}: a task is generated in a scene. Pass --scene.")
    if not seed.isdecimal():
        raise SkyTwinError(f"--reference {kind}#{seed}: the seed must be a whole number.")
    return Episode(Path(kind), generate_task(kind, scene, int(seed)), scene.name, scene.source)
