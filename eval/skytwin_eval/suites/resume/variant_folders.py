"""Renaming and clearing the folders of a run's variants. Only the run's own files are touched."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.episode.autopilot_logs import FLIGHT_SUFFIXES
from skytwin_replay.readers.index.file import EPISODES, INDEX, IndexRow


def check_vacant(folder: Path) -> None:
    """Raise if a variant that is new to a run would write over what is there."""
    is_taken = (folder / INDEX).exists() or _episode_files(folder)
    if is_taken or (folder.exists() and not folder.is_dir()):
        raise SkyTwinError(f"{folder}: this is not the run's own. Move it, or rename the variant.")


def move_variant(out: Path, old: str, new: str) -> None:
    """Move a variant's files to the folder and file names of its new name. It is safe to repeat."""
    moves = {
        file: out / new / _renamed(file.relative_to(out / old), old, new)
        for file in _episode_files(out / old)
    }
    if clash := next(filter(Path.exists, (out / new / INDEX, *moves.values())), None):
        raise SkyTwinError(f"{clash}: this is in the way of the variant {new}. Move it.")
    (out / old / INDEX).unlink(missing_ok=True)
    for source, target in moves.items():
        target.parent.mkdir(parents=True, exist_ok=True)
        source.rename(target)
    _remove_if_empty(out / old)


def moved_row(row: IndexRow, old: str, new: str) -> IndexRow:
    """Return an index row with the file name and variant that it has after `move_variant`."""
    file = _renamed(Path(row.file), old, new)
    result = row.result and replace(row.result, name=file.stem, variant=new or None)
    return replace(row, file=file.as_posix(), result=result)


def clear_variant(folder: Path) -> None:
    """Delete a variant's index and episodes."""
    (folder / INDEX).unlink(missing_ok=True)
    for file in _episode_files(folder):
        file.unlink()
    _remove_if_empty(folder)


def _episode_files(folder: Path) -> list[Path]:
    return [f for f in (folder / EPISODES).rglob("[0-9]*-*") if f.suffix in FLIGHT_SUFFIXES]


def _renamed(file: Path, old: str, new: str) -> Path:
    stem = file.stem.removesuffix(f"-{old}") if old else file.stem
    return file.with_stem(f"{stem}-{new}" if new else stem)


def _remove_if_empty(folder: Path) -> None:
    for each in (*(folder / EPISODES).glob("[0-9]*/"), folder / EPISODES, folder):
        with suppress(OSError):
            each.rmdir()
