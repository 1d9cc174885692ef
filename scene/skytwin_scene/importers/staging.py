"""A new scene folder, which appears whole or not at all."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from skytwin_core.files.access import cache_dir, is_vacant
from skytwin_core.utils.errors import SkyTwinError


@contextmanager
def staged(out: Path, source: Path) -> Iterator[Path]:
    """Yield a hidden folder beside `out`, which takes that name once the block has succeeded."""
    target = out.resolve()
    _check(out, source)
    stage = target.with_name(f".{target.name}.importing")
    lock = cache_dir() / "imports" / hashlib.sha256(os.fsencode(target)).hexdigest()[:16]
    try:
        with FileLock(lock, blocking=False):
            shutil.rmtree(stage, ignore_errors=True)  # Left by an import that was killed.
            stage.mkdir(parents=True)
            try:
                yield stage
                stage.rename(target)
            finally:
                shutil.rmtree(stage, ignore_errors=True)
    except Timeout:
        raise SkyTwinError(f"{out}: another import is writing it. Give another --out.") from None


def _check(out: Path, source: Path) -> None:
    if out.resolve().is_relative_to(source.resolve()):
        raise SkyTwinError(f"{out}: an import never changes {source}. Give --out outside it.")
    if not is_vacant(out):
        raise SkyTwinError(f"{out}: it exists, and is not replaced. Give --out a new folder.")
