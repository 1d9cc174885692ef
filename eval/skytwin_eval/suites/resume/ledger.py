"""A run's ledger: the settings that it began with, and each episode's row once it is known."""

import json
import logging
import platform
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

import tomlkit

from skytwin_core.files.access import read_json, written_whole
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.redaction import redacted_data
from skytwin_core.utils.registry import installed_entries
from skytwin_core.utils.validation import plain, validated
from skytwin_eval.suites.job import JobOutcome
from skytwin_eval.suites.resume.check import EarlierVariant, check_resumable
from skytwin_eval.suites.resume.file_ledger import TABLE, FileLedger
from skytwin_eval.suites.resume.fingerprint import SuiteFingerprint
from skytwin_eval.suites.resume.variant_folders import (
    check_vacant,
    clear_variant,
    move_variant,
    moved_row,
)
from skytwin_eval.suites.suite import Suite
from skytwin_replay.readers.index.file import EPISODES, INDEX, LEDGER, RULES, SETTINGS, IndexRow

log = logging.getLogger("skytwin")


_LIBRARIES = ("numpy", "numba", "scipy", "trimesh", "embreex", "libigl", "pymavlink")
# An exclusive lock keeps a second command out, and lets the write-ahead log work over a network.
_OPENING = f"""
PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
BEGIN EXCLUSIVE;
CREATE TABLE IF NOT EXISTS rows (variant, number, status, json, PRIMARY KEY (variant, number));
CREATE TABLE IF NOT EXISTS latencies (policy PRIMARY KEY, latency_s);
{TABLE}
COMMIT;
"""


@dataclass(frozen=True)
class RunFile:
    """The content of a run's run.json."""

    format: Literal[1]
    suite: str
    settings: dict[str, Any]
    variants: list[dict[str, Any]]
    episodes_each: int
    versions: dict[str, str]
    digests: dict[str, str]


class Ledger:
    """The SQLite database from which a run resumes. Only one command can have it open."""

    def __init__(self, out: Path, suite: Suite, fingerprint: SuiteFingerprint) -> None:
        """Open the ledger. Refuse a folder that holds anything but an earlier part of this run."""
        self._out = out
        _check_is_ours(out, suite)
        _check_is_no_input(out, fingerprint)
        out.mkdir(parents=True, exist_ok=True)
        with self._explained():
            self._database = sqlite3.connect(out / LEDGER, timeout=0)
        try:
            with self._explained():
                self._database.executescript(_OPENING)
                self.files = FileLedger(self._database, fingerprint.folder)
                self._begin(suite, fingerprint)
        except BaseException:
            self.close()
            raise

    def has(self, variant: str, number: int) -> bool:
        query = "SELECT 1 FROM rows WHERE variant = ? AND number = ?"
        return self._database.execute(query, (variant, number)).fetchone() is not None

    def rows(self, variant: str) -> Iterator[IndexRow]:
        query = "SELECT json FROM rows WHERE variant = ? ORDER BY number"
        with self._explained():
            for (text,) in self._database.execute(query, (variant,)):
                yield validated(IndexRow, json.loads(text), self._out / LEDGER)

    def add(self, outcome: JobOutcome, policy: str) -> None:
        """Record an episode. Raise an error if its policy read other files than it did before."""
        with self._explained(), self._database:
            self.files.add(policy, outcome.files)
            self._put(outcome.variant, outcome.row)

    def latencies_s(self) -> dict[str, float]:
        """Return the measured latency of each policy that has been timed."""
        with self._explained():
            return dict(self._database.execute("SELECT policy, latency_s FROM latencies"))

    def add_timing(self, outcome: JobOutcome, policy: str) -> None:
        """Record the files that a policy used while it was timed, and its latency if it has one."""
        with self._explained(), self._database:
            self.files.add(policy, outcome.files)
            if outcome.latency_s is not None:
                values = policy, outcome.latency_s
                self._database.execute("REPLACE INTO latencies VALUES (?, ?)", values)

    def forget(self, variant: str, numbers: list[int]) -> None:
        query = "DELETE FROM rows WHERE variant = ? AND number = ?"
        with self._explained(), self._database:
            self._database.executemany(query, ((variant, number) for number in numbers))

    def extend(self, suite: Suite, fingerprint: SuiteFingerprint) -> None:
        """Record a suite that has gained variants since the ledger was opened."""
        known = {variant["name"] for variant in self._run_file.variants}
        for name in {variant.name for variant in suite.variants} - known:
            check_vacant(self._out / name)
        self._write(replace(_run_file(suite, fingerprint), versions=self._run_file.versions))

    def close(self) -> None:
        self._database.close()

    def _put(self, variant: str, row: IndexRow) -> None:
        values = variant, row.number, row.status, json.dumps(plain(row))
        self._database.execute("REPLACE INTO rows VALUES (?, ?, ?, ?)", values)

    def _begin(self, suite: Suite, fingerprint: SuiteFingerprint) -> None:
        path, now = self._out / SETTINGS, _run_file(suite, fingerprint)
        if path.exists():
            earlier = validated(RunFile, read_json(path, "run's settings"), path)
            with self._database:
                if self._adopt(earlier, suite, fingerprint):
                    now = replace(now, versions=_merged_versions(earlier.versions, now.versions))
        self._write(now)
        with written_whole(self._out / RULES) as partial:
            partial.write_text(tomlkit.dumps(plain(suite.file.rules)))

    def _write(self, run_file: RunFile) -> None:
        self._run_file = run_file
        with written_whole(self._out / SETTINGS) as partial:
            partial.write_text(json.dumps(plain(run_file), indent=1) + "\n")

    def _adopt(self, earlier: RunFile, suite: Suite, fingerprint: SuiteFingerprint) -> bool:
        """Fit the earlier run to the suite's variants, and return whether it has results.

        A variant of which nothing could be flown may be corrected or dropped.
        """
        try:
            variants = [EarlierVariant.of(each, earlier.settings) for each in earlier.variants]
        except (LookupError, TypeError, AttributeError):
            raise SkyTwinError(f"{self._out / SETTINGS}: its `variants` are damaged.") from None
        flown = self._flown(variants, suite)
        if flown:
            check_resumable(self._out, suite, fingerprint, earlier.digests, flown, self.files)
        renamed = {v.name: now.name for v in flown if (now := v.in_suite(suite))}
        known = {variant.name for variant in variants} | set(renamed.values())
        for variant in suite.variants:
            if variant.name not in known:
                check_vacant(self._out / variant.name)
        self.files.keep_only({variant.policy for variant in flown})
        for policy in self.latencies_s().keys() - {variant.policy for variant in flown}:
            self._database.execute("DELETE FROM latencies WHERE policy = ?", [policy])
        folders = {"", *(folder.name for folder in self._out.iterdir())}
        staying = {variant.name for variant in suite.variants if flown} - set(renamed.values())
        for name in {variant.name for variant in variants} - renamed.keys() - staying:
            self._database.execute("DELETE FROM rows WHERE variant = ?", [name])
            if name in folders:
                clear_variant(self._out / name)
        for old, new in renamed.items():
            if old != new:
                self._rename(old, new, has_folder=old in folders)
        return bool(flown)

    def _flown(self, variants: list[EarlierVariant], suite: Suite) -> list[EarlierVariant]:
        """Return the variants that have results, even if a renaming of one was cut short."""
        statuses = self._database.execute("SELECT DISTINCT variant, status FROM rows").fetchall()
        if not statuses:
            return variants if any(self._out.rglob("*.mcap")) else []
        names = {name for name, status in statuses if status == "flown"}
        renamed = names - {variant.name for variant in variants}
        return [
            variant
            for variant in variants
            if variant.name in names
            or (renamed and (now := variant.in_suite(suite)) and now.name in renamed)
        ]

    def _rename(self, old: str, new: str, has_folder: bool) -> None:
        if has_folder:
            move_variant(self._out, old, new)
        for row in self.rows(old):
            self._put(new, moved_row(row, old, new))
        self._database.execute("DELETE FROM rows WHERE variant = ?", [old])
        where = f" in {old}" if old else ""
        log.info("The episodes flown so far%s are now in %s.", where, self._out / new)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if "locked" in str(error):
                raise SkyTwinError(f"{self._out}: another command is writing here.") from None
            raise SkyTwinError(f"{self._out / LEDGER}: cannot use it: {error}.") from None


def _run_file(suite: Suite, fingerprint: SuiteFingerprint) -> RunFile:
    versions = {"skytwin": fingerprint.digests["SkyTwin"], "python": platform.python_version()}
    versions |= {"platform": platform.platform()} | {name: version(name) for name in _LIBRARIES}
    versions |= {entry.package: entry.version for entry in installed_entries()}
    variants = [redacted_data(plain(variant)) for variant in suite.variants]
    where, settings = str(suite.path.absolute()), redacted_data(plain(suite.file))
    return RunFile(
        1, where, settings, variants, suite.flights_per_variant, versions, fingerprint.digests
    )


def _merged_versions(then: dict[str, str], now: dict[str, str]) -> dict[str, str]:
    """Return, for each library, every version that has flown a part of the run, in order."""
    versions = dict(then)
    for name, latest in now.items():
        earlier = then.get(name, latest).split(", then ")
        if earlier[-1] != latest:
            log.warning("This run has so far flown with %s %s, not %s.", name, earlier[-1], latest)
            earlier.append(latest)
        versions[name] = ", then ".join(earlier)
    return versions


def _check_is_no_input(out: Path, fingerprint: SuiteFingerprint) -> None:
    for pin in (*fingerprint.policies.values(), *fingerprint.vehicles.values()):
        for path in pin.paths:
            if out.resolve().is_relative_to(path.resolve()):
                raise SkyTwinError(
                    f"{out}: it lies in {path}, which the run depends on and would keep changing. "
                    "Give --out a folder elsewhere."
                )


def _check_is_ours(out: Path, suite: Suite) -> None:
    if out.exists() and not out.is_dir():
        raise SkyTwinError(f"{out}: this is a file. Give --out a folder.")
    if out.is_dir() and not ((out / SETTINGS).exists() and (out / LEDGER).exists()):
        ours = {SETTINGS, RULES, INDEX, EPISODES, *(variant.name for variant in suite.variants)}
        if clash := next((p for p in out.iterdir() if p.name in ours or p.suffix == ".mcap"), None):
            raise SkyTwinError(
                f"{out}: it holds {clash.name}, and is no run that can be resumed. "
                "Give --out a new folder."
            )
