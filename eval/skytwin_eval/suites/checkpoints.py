"""A suite's policy that stands for a series of checkpoints, which a wildcard finds."""

import glob
import re
import zlib
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from skytwin_core.files.access import expanded
from skytwin_core.utils.errors import SkyTwinError
from skytwin_eval.suites.suite_file import path_in_suite
from skytwin_replay.readers.index.checkpoint import Checkpoint

PLACEHOLDER = "{checkpoint}"

_LONGEST_NAME = 40


class PolicyEntry(NamedTuple):
    """A policy as a suite would write it without a wildcard."""

    name: str
    entry: Any
    checkpoint: Checkpoint | None = None


def policy_entries(name: str, entry: Any, suite: Path) -> list[PolicyEntry]:
    """Return a policy for each checkpoint, in their order, or else the entry as it is."""
    pattern, template = _pattern_and_template(entry, suite)
    if pattern is None:
        return [PolicyEntry(name, entry)]
    folder = path_in_suite(suite, "")
    found = glob.glob(str(expanded(pattern)), root_dir=folder)  # noqa: PTH207
    if not found:
        raise SkyTwinError(
            f"No checkpoint is at {path_in_suite(suite, pattern)}. A path starts at the suite's "
            "own folder."
        )
    paths = {Checkpoint(name, _label(match, pattern)): folder / match for match in found}
    return [
        PolicyEntry(_name(checkpoint), _filled(template, str(paths[checkpoint])), checkpoint)
        for checkpoint in sorted(paths, key=lambda checkpoint: checkpoint.order)
    ]


def _pattern_and_template(entry: Any, suite: Path) -> tuple[str | None, Any]:
    """Return the wildcard, if there is one, and the entry with a placeholder for each match.

    A `*` among a policy's arguments is no wildcard, since the policy may expand that itself.
    """
    table = dict(entry) if isinstance(entry, dict) else {"use": entry}
    if "checkpoints" in table:
        if not isinstance(pattern := table.pop("checkpoints"), str) or "*" not in pattern:
            raise SkyTwinError('`checkpoints` takes a path with a *, such as "weights/step_*.npz".')
        if _filled(table, "") == table:
            raise SkyTwinError(
                f"Say where each of its `checkpoints` goes, with {PLACEHOLDER}, as in "
                f'arguments = {{ weights = "{PLACEHOLDER}" }}.'
            )
        return pattern, table
    for key in ("use", "file", "object"):
        if isinstance(text := table.get(key), str) and "*" in text and "://" not in text:
            path = text.rpartition(":")[0] if ".py:" in text else text
            if not path_in_suite(suite, path).exists():
                return path, table | {key: text.replace(path, PLACEHOLDER)}
    return None, entry


def _filled(value: Any, path: str) -> Any:
    if isinstance(value, dict):
        return {key: _filled(item, path) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, path) for item in value]
    return value.replace(PLACEHOLDER, path) if isinstance(value, str) else value


def _label(match: str, pattern: str) -> str:
    """Return the parts of a path that have a wildcard, without an ending that all share."""
    parts = zip(PurePath(match).parts, expanded(pattern).parts, strict=True)
    return "/".join(
        part.removesuffix(PurePath(wanted).suffix)
        for part, wanted in parts
        if glob.has_magic(wanted)
    )


def _name(checkpoint: Checkpoint) -> str:
    """Return a name that suits a folder, and stays the same when more checkpoints appear."""
    name = re.sub(r"[^\w.-]", "-", f"{checkpoint.series}-{checkpoint.label}")
    digest = f"-{zlib.crc32(name.encode()):08x}"
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - len(digest)] + digest
