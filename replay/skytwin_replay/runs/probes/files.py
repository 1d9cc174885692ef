"""Where a probe's result is kept, and reading it again."""

import logging
import os
import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from skytwin_core.files.access import cache_dir, fingerprint, read_text
from skytwin_core.files.outputs import Content, Output, OutputKind
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.validation import validated_json
from skytwin_replay.runs.probes import PROBE_SUFFIX
from skytwin_replay.runs.probes.result import Probe

log = logging.getLogger("skytwin")

_FOLDER = "probes"


def probe_output(run: Path, policy: str, out: Path | None = None, force: bool = False) -> Output:
    """Return the file for a probe of a run, or of one episode, by the policy of this name.

    It lies in `out`, or else beside the run. For a run that is read-only, it lies in the cache.
    """
    beside, cached = _folders(run)
    is_writable = os.access(next(filter(Path.exists, (beside, *beside.parents))), os.W_OK)
    folder = out or (beside if is_writable else cached)
    name = policy if run.is_dir() else f"{run.stem}.{policy}"
    return Output(
        folder / f"{name}{PROBE_SUFFIX}", OutputKind("a probe", "--out", _is_a_probe), force
    )


def read_probe(path: Path) -> Probe:
    """Return the probe in a file that `probe` kept, or wrote with `--json`."""
    return validated_json(Probe, read_text(path, "probe"), path)


def probes_beside(paths: Iterable[Path]) -> list[Probe]:
    """Return the probes that are kept beside these runs or episodes, the newest first.

    A file that cannot be read is left out, with a warning. Until a file changes, asking again
    reads none.
    """
    folders = {folder for path in paths for folder in _folders(path)}
    files = [
        file for folder in folders for file in folder.glob(f"*{PROBE_SUFFIX}") if file.is_file()
    ]
    files.sort(key=lambda file: -file.stat().st_mtime)
    return list(_read_all(tuple(files), fingerprint(files)))


@lru_cache(maxsize=4)
def _read_all(files: tuple[Path, ...], version: str) -> tuple[Probe, ...]:
    probes = []
    for file in files:
        try:
            probes.append(read_probe(file))
        except SkyTwinError as error:
            log.warning("%s", error)
    return tuple(probes)


def _folders(run: Path) -> tuple[Path, Path]:
    folder = (run if run.is_dir() else run.parent).resolve()
    return folder / _FOLDER, cache_dir() / _FOLDER / fingerprint([], folder)


def _is_a_probe(content: Content) -> bool:
    return bool(re.match(rb'\{\s*"format": ?\d+,\s*"queries":', content))
