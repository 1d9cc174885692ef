"""A suite's programs and missions, which `sim` flies in the place of a policy."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from skytwin_core.utils.errors import SkyTwinError
from skytwin_eval.suites.suite_file import PROGRAM_KEYS, path_in_suite
from skytwin_hil.sim.settings import PROGRAM, sim_config, sim_settings
from skytwin_replay.episode.config import ComponentConfig

_WORDS = re.compile(r"""'([^']*)'|"([^"]*)"|([^\s;&|<>()]+)""")


def program_config(table: Mapping[str, Any], suite: Path) -> ComponentConfig:
    """Return the config of a table that has `run` or `mission`, from the suite's folder."""
    if stray := next((key for key in table if key not in PROGRAM_KEYS), None):
        raise SkyTwinError(
            f"`{stray}` does not go with a program or a mission. Choose from: "
            f"{', '.join(PROGRAM_KEYS)}, label, depends_on."
        )
    settings = dict(table)
    if isinstance(mission := settings.get("mission"), str):
        settings["mission"] = str(path_in_suite(suite, mission))
    folder = f"{path_in_suite(suite, '')}{os.sep}" if "run" in settings else None
    return sim_config("its table", start_m=settings.pop("start", None), folder=folder, **settings)


def needs_usual_port(policy: ComponentConfig) -> bool:
    return policy.kind == PROGRAM and sim_settings(policy).needs_usual_port


def program_files(policy: ComponentConfig) -> list[Path]:
    """Return a mission's file, or the scripts and programs that a command names by their path."""
    if policy.kind != PROGRAM:
        return []
    settings = sim_settings(policy)
    if settings.mission:
        return [Path(settings.mission)]
    words = ("".join(found) for found in _WORDS.findall(settings.run or ""))
    paths = (Path(settings.folder or "", word) for word in words)
    return [path for path in paths if _is_program(path)]


def _is_program(path: Path) -> bool:
    is_file = os.path.isfile(path)  # noqa: PTH113 (A word may be too long for a path.)
    return is_file and (path.suffix in (".py", ".sh") or os.access(path, os.X_OK))
