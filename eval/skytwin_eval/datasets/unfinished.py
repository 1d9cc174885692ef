"""The hidden folder in which a dataset grows, and from which an interrupted command resumes."""

import fcntl
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from skytwin_core.files.access import read_json, written_whole
from skytwin_core.utils.errors import SkyTwinError
from skytwin_eval.datasets.config import ROUTES_FOLDER, DatasetConfig, folder_of
from skytwin_replay.readers.huge_bench.stage_annotations import SIDECAR_FOLDER
from skytwin_replay.readers.index.file import SETTINGS

UNFINISHED = ".unfinished-dataset"
RECEIPTS = "receipts"
COMPLETE = "complete"
"""A file that says that all is written, and that only the folders are left to be moved."""


def require_room(out: Path, config: DatasetConfig) -> None:
    """Raise an error if `out` already holds such a dataset. It may hold anything else."""
    if out.exists() and not out.is_dir():
        raise SkyTwinError(f"{out}: this is a file. Give a folder for --out.")
    work = out / UNFINISHED
    for name in _folder_names(config):
        was_moved = (work / COMPLETE).exists() and not (work / name).exists()
        if ((out / name).exists() or (out / name).is_symlink()) and not was_moved:
            raise SkyTwinError(
                f"{out / name}: it is already there, and is never overwritten. "
                "Give another --out, or move it away."
            )


@contextmanager
def unfinished_folder(out: Path, config: DatasetConfig, inputs: dict[str, Any]) -> Iterator[Path]:
    """Yield the hidden folder, and move its datasets into `out` once the block has succeeded.

    `inputs` is what the dataset depends on, by the words for it. Earlier work must have the same.
    """
    require_room(out, config)
    work = out.absolute() / UNFINISHED
    try:
        (work / RECEIPTS).mkdir(parents=True, exist_ok=True)
        with (work / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _begin(work, json.loads(json.dumps(inputs)))
            yield work
            require_room(out, config)
            (work / COMPLETE).touch()
            for name in _folder_names(config):
                if (work / name).exists():
                    (work / name).rename(out / name)
        shutil.rmtree(work, ignore_errors=True)
    except BlockingIOError:
        raise SkyTwinError(f"{out}: another command is writing a dataset here.") from None
    except OSError as error:
        raise SkyTwinError(f"{out}: cannot write here: {error.strerror or error}.") from error


def _folder_names(config: DatasetConfig) -> list[str]:
    """Return the folders to write. The stages come first, so no dataset is found without them."""
    names = list(dict.fromkeys(map(folder_of, config.kinds)))
    return [SIDECAR_FOLDER, *names] if ROUTES_FOLDER in names else names


def _begin(work: Path, inputs: dict[str, Any]) -> None:
    """Record the inputs. Raise an error if episodes were written with others."""
    path = work / SETTINGS
    if any((work / RECEIPTS).glob("[!.]*.json")):
        earlier = read_json(path, "unfinished dataset's settings")
        if changed := [name for name, value in inputs.items() if earlier.get(name) != value]:
            was = (f"{n} was {json.dumps(earlier.get(n), ensure_ascii=False)}" for n in changed)
            raise SkyTwinError(
                f"{work}: this unfinished dataset was begun otherwise: {'; '.join(was)}. Go on as "
                "it was begun, or delete that folder, or give another --out."
            )
        return
    for folder in work.glob("task_*"):  # An episode may be there that got no receipt.
        shutil.rmtree(folder)
    (work / COMPLETE).unlink(missing_ok=True)
    with written_whole(path) as partial:
        partial.write_text(json.dumps(inputs, indent=1) + "\n")
