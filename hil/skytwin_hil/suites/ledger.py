"""A run's folder: what it was begun with, and each episode's row as soon as that is known."""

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

import tomli_w

from skytwin_hil.suites.identity import Identity
from skytwin_hil.suites.job import Outcome
from skytwin_hil.suites.suite import Suite
from skytwin_replay.run_index import EPISODES, INDEX, LEDGER, RULES, SETTINGS, Row
from skytwin_scene.errors import SkyTwinError
from skytwin_scene.files import read_json, written_whole
from skytwin_scene.redaction import redacted_data
from skytwin_scene.validation import plain, validated

log = logging.getLogger("skytwin")


_LIBRARIES = ("numpy", "numba", "scipy", "trimesh", "embreex", "libigl", "pymavlink")
# An exclusive lock keeps a second command out, and lets the write-ahead log work over a network.
_OPENING = """
PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
BEGIN EXCLUSIVE;
CREATE TABLE IF NOT EXISTS rows (variant, number, status, json, PRIMARY KEY (variant, number));
COMMIT;
"""


@dataclass(frozen=True)
class RunFile:
    format: Literal[1]
    suite: str
    settings: dict[str, Any]
    variants: list[dict[str, Any]]
    episodes_each: int
    versions: dict[str, str]
    digests: dict[str, str]


class Ledger:
    def __init__(self, out: Path, suite: Suite, identity: Identity) -> None:
        """It refuses a folder that holds anything but an earlier part of this very run."""
        self._out = out
        _check_is_ours(out, suite)
        _check_is_no_input(out, identity)
        out.mkdir(parents=True, exist_ok=True)
        with self._explained():
            self._database = sqlite3.connect(out / LEDGER, timeout=0)
        try:
            with self._explained():
                self._database.executescript(_OPENING)
                self._begin(suite, identity)
        except BaseException:
            self.close()
            raise

    def has(self, variant: str, number: int) -> bool:
        query = "SELECT 1 FROM rows WHERE variant = ? AND number = ?"
        return self._database.execute(query, (variant, number)).fetchone() is not None

    def rows(self, variant: str) -> Iterator[Row]:
        query = "SELECT json FROM rows WHERE variant = ? ORDER BY number"
        with self._explained():
            for (text,) in self._database.execute(query, (variant,)):
                yield validated(Row, json.loads(text), self._out / LEDGER)

    def add(self, outcome: Outcome) -> None:
        row = outcome.row
        values = outcome.variant, row.number, row.status, json.dumps(plain(row))
        with self._explained(), self._database:
            self._database.execute("REPLACE INTO rows VALUES (?, ?, ?, ?)", values)

    def forget(self, variant: str, numbers: list[int]) -> None:
        query = "DELETE FROM rows WHERE variant = ? AND number = ?"
        with self._explained(), self._database:
            self._database.executemany(query, ((variant, number) for number in numbers))

    def close(self) -> None:
        self._database.close()

    def _begin(self, suite: Suite, identity: Identity) -> None:
        path, now = self._out / SETTINGS, _run_file(suite, identity)
        if path.exists():
            earlier = validated(RunFile, read_json(path, "run's settings"), path)
            if self._has_results():
                _check_unchanged(self._out, earlier, identity)
                now = replace(now, versions=_both(earlier.versions, now.versions))
            else:  # Nothing could be flown, so the mistake may be corrected in place.
                self._clear(earlier)
        with written_whole(path) as partial:
            partial.write_text(json.dumps(plain(now), indent=1) + "\n")
        with written_whole(self._out / RULES) as partial:
            partial.write_text(tomli_w.dumps(plain(suite.file.rules)))

    def _has_results(self) -> bool:
        flown = self._database.execute("SELECT 1 FROM rows WHERE status = 'flown'").fetchone()
        if not flown and not self._database.execute("SELECT 1 FROM rows").fetchone():
            return any(self._out.rglob("*.mcap"))
        return bool(flown)

    def _clear(self, earlier: RunFile) -> None:
        with self._database:
            self._database.execute("DELETE FROM rows")
        names = {variant.get("name") for variant in earlier.variants}
        for folder in (self._out, *(f for f in self._out.iterdir() if f.name in names)):
            (folder / INDEX).unlink(missing_ok=True)
            for file in list((folder / EPISODES).rglob("[0-9]*-*")):
                if file.suffix in (".mcap", ".ulg"):
                    file.unlink()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if "locked" in str(error):
                raise SkyTwinError(
                    f"{self._out}: another `skytwin eval` is writing here."
                ) from None
            raise SkyTwinError(f"{self._out / LEDGER}: cannot use it: {error}.") from None


def _run_file(suite: Suite, identity: Identity) -> RunFile:
    versions = {"skytwin": identity.digests["SkyTwin"], "python": platform.python_version()}
    versions |= {"platform": platform.platform()} | {name: version(name) for name in _LIBRARIES}
    variants = [redacted_data(plain(variant)) for variant in suite.variants]
    where, settings = str(suite.path.absolute()), redacted_data(plain(suite.file))
    return RunFile(1, where, settings, variants, suite.flights_each, versions, identity.digests)


def _both(then: dict[str, str], now: dict[str, str]) -> dict[str, str]:
    """Every version that has flown a part of the run, in order."""
    versions = dict(then)
    for name, latest in now.items():
        earlier = then.get(name, latest).split(", then ")
        if earlier[-1] != latest:
            log.warning("This run has so far flown with %s %s, not %s.", name, earlier[-1], latest)
            earlier.append(latest)
        versions[name] = ", then ".join(earlier)
    return versions


def _check_is_no_input(out: Path, identity: Identity) -> None:
    for pin in (*identity.policies.values(), *identity.vehicles.values()):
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


def _check_unchanged(out: Path, earlier: RunFile, identity: Identity) -> None:
    then, now = earlier.digests, identity.digests
    if changed := [part for part in now | then if then.get(part) != now.get(part)]:
        raise SkyTwinError(
            f"{out}: this run cannot be resumed, as these have changed: {'; '.join(changed)}. "
            "Give --out a new folder; `skytwin compare` then shows what the change did. To start "
            "again instead, delete this one."
        )
    if identity.unlabelled:
        raise SkyTwinError(
            f"{out}: this run cannot be resumed, as nothing shows that `{identity.unlabelled[0]}` "
            'is still the same. Give it a `label`, such as "checkpoint-30000", and a new --out.'
        )
