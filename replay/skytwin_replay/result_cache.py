"""Results kept between commands, so that a run reopens at once."""

import json
import sqlite3
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import skytwin_replay
import skytwin_scene
from skytwin_replay.result import Result
from skytwin_scene.errors import SkyTwinError
from skytwin_scene.files import cache_dir, fingerprint
from skytwin_scene.validation import plain, validated


@dataclass(frozen=True)
class Cached:
    result: Result
    scene_source: str | None
    scene_key: str
    """Identifies the scene that it was scored in, which only the episode itself could name."""


@cache
def code_key() -> str:
    """Changes with the code, so that an upgrade never shows an old verdict."""
    folders = (Path(package.__path__[0]) for package in (skytwin_replay, skytwin_scene))
    return fingerprint(path for folder in folders for path in sorted(folder.rglob("*.py")))


class ResultCache:
    """One row an episode. A cache that is damaged, busy or read-only only costs time."""

    def __init__(self) -> None:
        self._new: list[tuple[str, str, str]] = []
        self._database: sqlite3.Connection | None = None
        with suppress(OSError, sqlite3.Error):
            cache_dir().mkdir(parents=True, exist_ok=True)
            database = sqlite3.connect(cache_dir() / "results.sqlite")
            database.execute("CREATE TABLE IF NOT EXISTS results (episode PRIMARY KEY, key, json)")
            self._database = database

    def get(self, episode: str, key: str) -> Cached | None:
        with suppress(sqlite3.Error, ValueError, SkyTwinError):
            query = "SELECT json FROM results WHERE episode = ? AND key = ?"
            if self._database and (row := self._database.execute(query, (episode, key)).fetchone()):
                return validated(Cached, json.loads(row[0]), "the cache")
        return None

    def put(self, episode: str, key: str, cached: Cached) -> None:
        self._new.append((episode, key, json.dumps(plain(cached))))

    def close(self) -> None:
        if self._database:
            with suppress(sqlite3.Error, ValueError), self._database:
                self._database.executemany("REPLACE INTO results VALUES (?, ?, ?)", self._new)
            self._database.close()
