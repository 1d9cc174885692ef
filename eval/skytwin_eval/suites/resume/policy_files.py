"""The files that a policy's settings name. Those that its code opens are found as it flies."""

import ast
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from skytwin_core.files.access import expanded, walk
from skytwin_core.utils.secret_detection import Secrecy, secrecy_of
from skytwin_eval.suites.programs import program_files
from skytwin_eval.suites.resume.file_kinds import may_decide_flights
from skytwin_eval.suites.variants import NamedComponent
from skytwin_hil.policies.python.loading import source_file
from skytwin_hil.policies.secrets import resolved
from skytwin_replay.runs.addresses import split_address

_MOST_FILES = 2000
"""A larger folder is a dataset. Of that, only what the policy opens is watched."""
_OUTPUT = re.compile(
    r"(^|[_-])(log(s|ging|dir|file)?|out(puts?|dir|file)?|cache|save|dumps?|debug|tmp|temp"
    r"|results?|traces?|scratch|tensorboard)($|[_-])"
)


@dataclass(frozen=True)
class PolicyFiles:
    """The files that a policy's settings name."""

    whole: tuple[Path, ...]
    """Its `depends_on` and a recorded episode. Nothing in these may change."""
    own: tuple[Path, ...]
    """Its code, and its torch or prompt file."""
    named: dict[Path, Path]
    """Each file that its arguments name, with the path that names it: its own or its folder's."""


def files_of(policy: NamedComponent, suite: Path, out: Path | None) -> PolicyFiles:
    """Return the files that a policy names, except folders that hold the suite or its run."""
    settings = resolved(policy.part.settings, suite)
    episode = [split_address(settings["episode"])[0]] if "episode" in settings else []
    own = [Path(settings[key]) for key in ("file", "prompt_file") if key in settings]
    if target := settings.get("object"):
        own += _own_modules(source_file(target))
    for file in program_files(policy.part):
        own += _own_modules(file) if file.suffix == ".py" else [file]
    named = {
        file: path
        for path in _paths_in(settings.get("arguments"))
        if not any(p and p.resolve().is_relative_to(path.resolve()) for p in (suite, out))
        for file in _files_at(path)
        if may_decide_flights(file)
    }
    whole = map(_in_real_folder, (*policy.depends_on, *episode))
    return PolicyFiles(tuple(whole), tuple(map(_in_real_folder, own)), named)


def _in_real_folder(path: Path) -> Path:
    """Return the path with its folder resolved. Its name stays, as a link's target may change."""
    return path.resolve() if path.name in ("", "..") else path.parent.resolve() / path.name


def _paths_in(value: Any) -> Iterator[Path]:
    """Yield the paths among the arguments, except those under names such as `log_dir`."""
    if isinstance(value, dict):
        for name, item in value.items():
            if not _OUTPUT.search(name.lower()) and secrecy_of(name) is not Secrecy.CERTAIN:
                yield from _paths_in(item)
    elif isinstance(value, list):
        for item in value:
            yield from _paths_in(item)
    elif isinstance(value, str) and value and os.path.exists(expanded(value)):  # noqa: PTH110
        yield _in_real_folder(expanded(value))


def _files_at(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path] if path.is_file() else []
    files = (Path(folder, name) for folder, _, names in walk(path) for name in names)
    found = list(islice(files, _MOST_FILES + 1))
    return found if len(found) <= _MOST_FILES else []


def _own_modules(file: Path | None) -> list[Path]:
    """Return the file, and the modules beside it or in its package that it imports as it loads."""
    if file is None:
        return []
    root = file.parent
    while (root / "__init__.py").is_file() and root != root.parent:
        root = root.parent
    # Beside an installed policy lie other people's packages.
    is_installed = root.name in ("site-packages", "dist-packages")
    limit = root / file.relative_to(root).parts[0] if is_installed else root
    found = [file]
    for module in found:
        for level, name in _imports(module):
            folders = [module.parents[level - 1]] if level else [file.parent, root]
            files = (each for folder in folders for each in _module_files(folder, name))
            found += dict.fromkeys(f for f in files if f not in found and f.is_relative_to(limit))
    return found


def _imports(module: Path) -> Iterator[tuple[int, str]]:
    """Yield each top-level import's number of leading dots, and its dotted name."""
    with suppress(OSError, SyntaxError, ValueError):
        for node in ast.parse(module.read_bytes()).body:
            if isinstance(node, ast.Import):
                yield from ((0, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.level <= len(module.parents):
                yield from ((node.level, f"{node.module or ''}.{a.name}") for a in node.names)


def _module_files(folder: Path, name: str) -> Iterator[Path]:
    for part in filter(None, name.split(".")):
        folder /= part
        yield from filter(Path.is_file, (folder / "__init__.py", folder.with_suffix(".py")))
