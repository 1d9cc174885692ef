"""The ledger's record of the files that each policy has read or written as it flew."""

import os
import sqlite3
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from skytwin_core.utils.errors import SkyTwinError
from skytwin_eval.suites.job import FileUse
from skytwin_eval.suites.resume.file_kinds import ABSENT, content_digest

TABLE = """CREATE TABLE IF NOT EXISTS files
(policy, path, from_suite, from_cwd, module, digest, PRIMARY KEY (policy, path));"""
"""Paths are bytes. A file that a policy writes has no digest."""


class FileLedger:
    """The files that policies have used, kept in a table of the run's ledger."""

    def __init__(self, database: sqlite3.Connection, suite_folder: Path) -> None:
        self._database, self._folder = database, suite_folder.resolve()
        self._read: dict[tuple[str, Path], str] = {}
        self._modules: dict[tuple[str, str], str] = {}
        self._written: set[Path] = set()
        self._written_in: set[Path] = set()
        for policy, *where, module, digest in database.execute("SELECT * FROM files").fetchall():
            self._note(policy, FileUse(self._located(*where), digest, module=module))

    def is_written(self, path: Path) -> bool:
        """Return whether a policy writes this file, or into this folder."""
        return (real := path.resolve()) in self._written or real in self._written_in

    def changes(self, policies: Collection[str]) -> Iterator[tuple[str, Path, str]]:
        """Yield the policy, the path and a phrase for each file that changed after it was read."""
        for (policy, path), digest in self._read.items():
            if policy not in policies or self.is_written(path):
                continue
            if (now := content_digest(path)) == ABSENT:
                if not any("cache" in part.lower() for part in (path.name, path.parent.name)):
                    yield policy, path, "is gone"
            elif now != digest:
                yield policy, path, "holds other checkpoints" if path.is_dir() else "was changed"

    def keep_only(self, policies: Collection[str]) -> None:
        """Forget what other policies read. They have no results, so they may yet be corrected."""
        others = {policy for policy, _ in self._read} - set(policies)
        query = "DELETE FROM files WHERE policy = ? AND digest IS NOT NULL"
        self._database.executemany(query, ([policy] for policy in others))
        self._read = {key: each for key, each in self._read.items() if key[0] not in others}
        self._modules = {key: each for key, each in self._modules.items() if key[0] not in others}

    def add(self, policy: str, uses: Iterable[FileUse]) -> None:
        """Record what a flight used. Raise if that is not what the policy's earlier flights did."""
        for use in sorted(uses, key=lambda use: use.digest is not None):
            if self.is_written(use.path):
                continue
            earlier = self._read.get(
                (policy, use.path), self._modules.get((policy, use.module or ""))
            )
            if use.digest and earlier not in (None, use.digest):
                raise SkyTwinError(
                    f"{use.path} is not as it was when the policy {policy} first flew in this run. "
                    "Put it back, and the same command resumes; or give --out a new folder."
                )
            if use.is_new and earlier is None:
                use = use._replace(digest=None)
            self._note(policy, use)
            from_suite = os.path.relpath(use.path, self._folder)
            where = (each and os.fsencode(each) for each in (use.path, from_suite, use.from_cwd))
            values = policy, *where, use.module, use.digest
            self._database.execute("REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?)", values)

    def _note(self, policy: str, use: FileUse) -> None:
        """Remember in memory that a policy read or wrote a file."""
        if use.digest is None:
            self._written.add(use.path.resolve())
            self._written_in.add(use.path.resolve().parent)
        else:
            self._read[policy, use.path] = use.digest
            if use.module:
                self._modules[policy, use.module] = use.digest

    def _located(self, path: bytes, from_suite: bytes, from_cwd: bytes | None) -> Path:
        """Return where the policy would find the file now. It may have moved with the suite."""
        if from_cwd:
            return Path(os.path.abspath(os.fsdecode(from_cwd)))  # noqa: PTH100
        moved = Path(os.path.normpath(self._folder / os.fsdecode(from_suite)))
        is_moved = not from_suite.startswith(b"../") or moved.exists()
        return moved if is_moved else Path(os.fsdecode(path))
