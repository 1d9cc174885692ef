"""Results kept between commands, so that a run reopens at once."""

import json
import sqlite3
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import skytwin_core
import skytwin_replay
import skytwin_scene
from skytwin_core.files.access import cache_dir, fingerprint
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.registry import plugin_digests
from skytwin_core.utils.validation import plain, validated
from skytwin_replay.analysis.result import Result
from skytwin_replay.episode.scoring_config import ScoringConfig


@dataclass(frozen=True)
class CachedResult:
    """A result, with what is needed to check that it still holds."""

    result: Result
    scene_source: str | None
    scene_key: str
    """Identifies the scene that it was scored in, which only the episode itself could name.

    It is empty if no scene was found.
    """
    own_rules: ScoringConfig | None
    """The rules of the episode's suite."""


def code_key() -> str:
    """Return a key that changes with SkyTwin and its plugins, so no old verdict outlives them."""
    return fingerprint([], _own_code_key(), plugin_digests())


@cache
def _own_code_key() -> str:
    folders = (
        Path(package.__path__[0]) for package in (skytwin_replay, skytwin_scene, skytwin_core)
    )
    return fingerprint(path for folder in folders for path in sorted(folder.rglob("*.py")))


class ResultCache:
    """An SQLite cache with one row for each episode.

    If it is damaged, busy or read-only, that only costs time.
    """

    def __init__(self, episodes: Iterable[str], settings: object) -> None:
        self.salt = fingerprint([], settings, code_key())
        """What every key of this run depends on."""
        self._old: dict[tuple[str, str], str] = {}
        self._new: list[tuple[str, str, CachedResult]] = []
        self._database: sqlite3.Connection | None = None
        with suppress(OSError, sqlite3.Error):
            cache_dir().mkdir(parents=True, exist_ok=True)
            database = sqlite3.connect(cache_dir() / "results.sqlite")
            database.execute("CREATE TABLE IF NOT EXISTS results (episode PRIMARY KEY, key, json)")
            query = "SELECT * FROM results WHERE episode IN (SELECT value FROM json_each(?))"
            rows = database.execute(query, [json.dumps(list(episodes))])
            self._old = {(episode, key): text for episode, key, text in rows}
            self._database = database

    def get(self, episode: str, key: str) -> CachedResult | None:
        if text := self._old.get((episode, key)):
            with suppress(ValueError, SkyTwinError):
                return validated(CachedResult, json.loads(text), "the cache")
        return None

    def put(self, episode: str, key: str, cached: CachedResult) -> None:
        self._new.append((episode, key, cached))

    def close(self) -> None:
        if self._database:
            rows = [(episode, key, json.dumps(plain(new))) for episode, key, new in self._new]
            with suppress(sqlite3.Error, ValueError), self._database:
                self._database.executemany("REPLACE INTO results VALUES (?, ?, ?)", rows)
            self._database.close()
