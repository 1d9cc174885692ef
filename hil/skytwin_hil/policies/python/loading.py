"""Importing a user's `FILE.py:NAME` or `MODULE:NAME`."""

import hashlib
import importlib
import importlib.util
import os
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from skytwin_core.files.access import require_file
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.redaction import redacted
from skytwin_hil.policies.python.aerialdojo_api import importing_aerialdojo
from skytwin_hil.policies.seeding import LOADING_SEED, seeded

OUR_PACKAGES = (
    "skytwin",
    "skytwin_eval",
    "skytwin_hil",
    "skytwin_replay",
    "skytwin_scene",
    "skytwin_core",
)

_folders: set[Path] = set()
"""The folders from which policies' files have been imported."""


def load_object(target: str) -> Any:
    """Import and return the object that `FILE.py:NAME` or `MODULE:NAME` names."""
    source, _, name = target.rpartition(":")
    if not source or not name:
        raise SkyTwinError(f"`{target}` should be FILE.py:NAME or MODULE:NAME.")
    found: Any = load_module(source)
    for attribute in name.split("."):
        if not hasattr(found, attribute):
            raise SkyTwinError(f"{source} has no `{name}`. {_defined_names(found)}")
        found = getattr(found, attribute)
    return found


def load_module(source: str) -> ModuleType:
    """Import and return `FILE.py` or `MODULE`."""
    is_file = source.lower().endswith(".py")
    if is_file:
        require_file(Path(source), "policy")
    with seeded(LOADING_SEED), explained(f"{source} does not load"):
        return importing_aerialdojo(
            lambda: _import_file(Path(source).resolve()) if is_file else _import_module(source)
        )


def source_file(target: str) -> Path | None:
    """Return the file that holds `FILE.py:NAME` or `MODULE:NAME`. Only a module is imported."""
    source = target.rpartition(":")[0]
    file = source if source.lower().endswith(".py") else load_module(source).__file__
    return Path(file).resolve() if file else None


@contextmanager
def explained(what: str) -> Iterator[None]:
    """Turn whatever the user's code raises into a one-line error with the place in their code."""
    try:
        yield
    except (Exception, SystemExit) as error:
        raise SkyTwinError(f"{what}: {cause_of(error)}") from _safe_to_print(error)


def _safe_to_print(error: BaseException) -> BaseException:
    """Return the error, or a redacted account of it if its traceback would show a secret."""
    text = "".join(traceback.format_exception(error))
    return error if redacted(text) == text else SkyTwinError(text)


def cause_of(error: BaseException) -> str:
    """Return an error as one line, with the last place in the user's code that it passed."""
    if isinstance(error, SyntaxError):
        return f"SyntaxError: {error.msg} ({error.filename}, line {error.lineno})."
    if isinstance(error, SystemExit):
        cause = "it called sys.exit; put a script's own work under `if __name__ == '__main__':`"
    else:
        cause = f"{type(error).__name__}: {error}".rstrip(". :")
    places = list(_users_lines(error))
    place = f" ({places[-1]})" if places else ""
    if isinstance(error, ModuleNotFoundError):
        return f"{cause}{place}. Install it where SkyTwin is, or check the name."
    return f"{cause}{place}."


def _users_lines(error: BaseException) -> Iterator[str]:
    libraries = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
    for frame, line in traceback.walk_tb(error.__traceback__):
        file = frame.f_code.co_filename
        is_ours = frame.f_globals.get("__name__", "").partition(".")[0] in OUR_PACKAGES
        if not is_ours and not file.startswith(("<", *libraries)):
            yield f"{file}, line {line}"


def _import_module(name: str) -> ModuleType:
    _search(Path.cwd())
    return importlib.import_module(name)


def _import_file(path: Path) -> ModuleType:
    """Import a file as Python would: as part of its package, with its folder on the path."""
    root = path.parent
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root = root.parent
    _leave_other_folders({root, path.parent})
    _search(root)
    _search(path.parent)
    name = ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
    if _origin(name) == path:
        return importlib.import_module(name)

    # Its name is taken, perhaps by another policy.py, or is no name that Python can import.
    name = f"policy_{hashlib.sha256(os.fsencode(path)).hexdigest()[:12]}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        if spec is None or spec.loader is None:
            raise ImportError("its name must end in .py")
        # Dataclasses and pickle look a module up by its name while it runs.
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _leave_other_folders(folders: set[Path]) -> None:
    """Forget other policies' modules that have the name of one in these folders.

    Two policies may each lie beside a module of one name, and each must import its own.
    """
    others = _folders - folders
    _folders.update(folders)
    if not others:
        return
    for name, module in list(sys.modules.items()):
        top, file = name.partition(".")[0], getattr(module, "__dict__", {}).get("__file__")
        is_theirs = isinstance(file, str) and any(
            file.startswith((f"{other / top}.py", f"{other / top}{os.sep}")) for other in others
        )
        twins = (path for f in folders for path in (f / f"{top}.py", f / top / "__init__.py"))
        if is_theirs and top not in OUR_PACKAGES and any(map(Path.is_file, twins)):
            del sys.modules[name]
    sys.path[:] = [entry for entry in sys.path if Path(entry) not in folders]


def _origin(name: str) -> Path | None:
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return None
    return Path(spec.origin).resolve() if spec and spec.origin else None


def _search(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    importlib.invalidate_caches()


def _defined_names(module: Any) -> str:
    own = [
        name
        for name, value in getattr(module, "__dict__", {}).items()
        if getattr(value, "__module__", None) == getattr(module, "__name__", "")
        and not name.startswith("_")
    ]
    return f"It defines: {', '.join(own)}." if own else "Check the name after the colon."
