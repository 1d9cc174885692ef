"""Finds what the evaluator's output leaves out, from its config file or else from its path."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from skytwin_core.utils.validation import validated
from skytwin_replay.episode.task_kinds import TaskKind
from skytwin_replay.readers.aerialdojo.dataset import GOAL_FOLDERS, PARTITION
from skytwin_replay.readers.aerialdojo.detect import loose_text, read_once
from skytwin_replay.readers.aerialdojo.outputs import EvaluatorRun

MAX_CONFIG_BYTES = 2**16
_OUTPUT_LINE = re.compile(r"^[ \t]*output[ \t]*:.*\.json", re.MULTILINE | re.IGNORECASE)


@dataclass(frozen=True)
class RunConfig:
    """The goal type, map and radius that a run of the evaluator seems to have had."""

    kind: TaskKind | None = None
    partition: str | None = None
    map_name: str | None = None
    radius_m: float | None = None
    config: Path | None = None
    """The file that these values come from. If None, they come from the output's path."""
    unreadable: tuple[Path, ...] = ()
    """Configs that may be this output's, but had to be passed over."""

    @property
    def source(self) -> str:
        return self.config.name if self.config else "the output's path"

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(
            f"{path} is ignored: it is not valid YAML with `output`, `task_file` and, if it has "
            "one, a number for `success_distance`. Correct it, or remove it."
            for path in self.unreadable
        )


@dataclass(frozen=True)
class _Config:
    output: str
    task_file: str
    success_distance: float | None = None


def run_config_of(evaluation: EvaluatorRun) -> RunConfig:
    naming = _configs_naming(evaluation.path)
    configs = {path: config for path, config in naming.items() if config}
    unreadable = tuple(path for path in naming if path not in configs)
    run_config = replace(_from_config_or_path(evaluation, configs), unreadable=unreadable)
    # One name cannot give the maps of the several runs in a joined file.
    return (
        run_config
        if evaluation.part is None
        else replace(run_config, partition=None, map_name=None)
    )


def _from_config_or_path(evaluation: EvaluatorRun, configs: dict[Path, _Config]) -> RunConfig:
    """Read the configs that name this output, if they all agree, or else the output's path."""
    if len({(config.task_file, config.success_distance) for config in configs.values()}) == 1:
        path, config = next(iter(configs.items()))
        return replace(
            _from_path_text(config.task_file), radius_m=config.success_distance, config=path
        )
    files = (evaluation.path, evaluation.log or evaluation.path)
    # Each name comes after its folders, and the last mention counts.
    return _from_path_text(
        " ".join([str(files[0].absolute().parent), *(file.name for file in files)])
    )


def _from_path_text(text: str) -> RunConfig:
    kinds = {folder.lower(): kind for folder, kind in GOAL_FOLDERS.items()}
    kind = next((kinds[word] for word in reversed(re.findall("|".join(kinds), text.lower()))), None)
    named = list(PARTITION.finditer(text))
    return RunConfig(kind, named[-1][0], named[-1]["map"]) if named else RunConfig(kind)


def _configs_naming(output: Path) -> dict[Path, _Config | None]:
    """Return the configs that name an output, with None for each one that is damaged.

    In the benchmark's checkout, `config` lies beside `outputs`.
    """
    folder, configs, unclaimed = output.parent.resolve(), {}, []
    for place in (folder, folder.parent, folder.parent / "config"):
        for path in sorted([*place.glob("*.yaml"), *place.glob("*.yml")]):
            text, config = _read_config(path)
            named = Path(config.output).name == output.name if config else output.name in text
            if named:
                configs[path] = config
            elif text and not config and not _OUTPUT_LINE.search(text):
                unclaimed.append(path)
    # One that has lost its output's name may be the one that is missing.
    return configs or dict.fromkeys(unclaimed)


@read_once
def _read_config(path: Path) -> tuple[str, _Config | None]:
    """Return a config's text, and its settings if they parse. Other YAML files give neither."""
    from ruamel.yaml import YAML

    text = ""
    with suppress(OSError):
        if path.stat().st_size <= MAX_CONFIG_BYTES:
            text = loose_text(path, MAX_CONFIG_BYTES)
    if "task_file" not in text.lower():
        return "", None
    try:
        return text, validated(_Config, YAML(typ="safe").load(text), path)
    except Exception:  # For a tag that does not suit its value, the parser raises many kinds.
        return text, None
