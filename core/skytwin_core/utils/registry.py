"""Looking up kinds by name: SkyTwin's own first, then those of installed plugins.

A plugin is an installed package with entry points in the groups `skytwin.*`. Nothing is imported
until it is asked for.
"""

import hashlib
import logging
import pkgutil
import re
import sys
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, redirect_stdout, suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

from skytwin_core.utils.errors import SkyTwinError

log = logging.getLogger("skytwin")

SCORING_GROUPS = ("metrics", "diagnosis_rules", "tasks")
"""The groups whose plugins can change the result of any episode."""

_T = TypeVar("_T")
_Object = TypeVar("_Object")
_PREFIX = "skytwin."
_reported: set[tuple[str, str]] = set()


@dataclass(frozen=True, order=True)
class PluginEntry:
    """One entry point of an installed package."""

    package: str
    version: str
    group: str
    """Without its prefix, as in `metrics`."""
    name: str
    target: str
    """The object to load, as `module:name`."""


class PluginError(SkyTwinError):
    """A plugin cannot be loaded, or failed while it worked. The message names the plugin."""


@cache
def installed_entries() -> tuple[PluginEntry, ...]:
    """Return the entry points of all installed plugins, sorted, without importing any."""
    from importlib.metadata import entry_points

    found = entry_points()
    return tuple(
        sorted(
            PluginEntry(dist.name, dist.version, group.removeprefix(_PREFIX), e.name, e.value)
            for group in found.groups
            if group.startswith(_PREFIX)
            for e in found.select(group=group)
            if (dist := e.dist)
        )
    )


def plugin_digests(*groups: str) -> dict[str, str]:
    """Return `VERSION+DIGEST` for each package that adds to one of the groups, or else to any.

    The version alone would miss an edit of an editable install, and a metric or a rule that could
    not be imported until its dependency was installed.
    """
    entries = installed_entries()
    return {
        entry.package: _digest(tuple(each for each in entries if each.package == entry.package))
        for entry in entries
        if not groups or entry.group in groups
    }


class Registry(Generic[_T]):
    """The kinds of one group, such as the vehicles.

    A built-in is given as `"module:name"`, to be loaded on first use, or as the object itself.
    A plugin's kind must be an instance of `kind_type`, and `check(name, kind)` may refuse
    it with a TypeError.
    """

    def __init__(
        self,
        group: str,
        noun: str,
        kind_type: type[_T] | tuple[type[_T], ...],
        built_in: Mapping[str, str | _T],
        check: Callable[[str, _T], None] = lambda name, kind: None,
    ) -> None:
        self.group, self.noun = group, noun
        self._types = kind_type if isinstance(kind_type, tuple) else (kind_type,)
        self._built_in, self._check = built_in, check

    def __contains__(self, name: object) -> bool:
        return name in self._built_in or name in self._plugins

    def __getitem__(self, name: str) -> _T:
        """Return the kind of that name. An unknown name or a broken plugin is a SkyTwinError."""
        plugins = self._plugins
        if name in self._built_in:
            kind = self._built_in[name]
            return pkgutil.resolve_name(kind) if isinstance(kind, str) else kind
        if name not in plugins:
            names = ", ".join(self.names())
            raise SkyTwinError(f"There is no {self.noun} `{name}`. Choose from: {names}.")
        return self.load(plugins[name])

    def names(self) -> list[str]:
        """Return every name, the built-ins first, without loading anything."""
        return [*self._built_in, *self._plugins]

    def available(self, leaving_out: Container[str] = ()) -> dict[str, _T]:
        """Load every kind, and return those that work. A broken plugin gets one warning."""
        kinds = {}
        for name in self.names():
            if name not in leaving_out:
                with self.tolerating(name):
                    kinds[name] = self[name]
        return kinds

    def plugin_of(self, name: str) -> PluginEntry | None:
        """Return the entry point that provides the name, or None for a built-in."""
        return None if name in self._built_in else self._plugins.get(name)

    def load(self, entry: PluginEntry) -> _T:
        """Return the kind that an entry point names, or raise a PluginError that says why not."""
        offer = f"adds the {self.noun} `{entry.name}`"
        if entry.name in self._built_in:
            raise _error(entry, f"{offer}, which is ignored: that name is SkyTwin's own")
        for other in installed_entries():
            if (other.group, other.name) == (entry.group, entry.name) and other != entry:
                raise _error(entry, f"{offer}, and so does {other.package}, so neither is used")
        kind = _imported(entry)
        if isinstance(kind, BaseException):
            raise _error(entry, f"cannot be loaded: {_describe(kind)}") from kind
        if not isinstance(kind, self._types):
            wanted = " or ".join(f"skytwin.plugins.{each.__name__}" for each in self._types)
            given = "as a class" if isinstance(kind, type) else f"of type {type(kind).__name__}"
            raise _error(entry, f"{offer} {given}, but it must be an instance of {wanted}")
        try:
            self._check(entry.name, kind)
        except TypeError as error:
            raise _error(entry, f"{offer}, but {error}") from error
        return kind

    @contextmanager
    def blaming(self, name: str) -> Iterator[None]:
        """Turn a crash or an exit of a plugin's code into a PluginError that names the plugin.

        A SkyTwinError passes as it is, and so does every error of a built-in.
        """
        try:
            yield
        except SkyTwinError:
            raise
        except (Exception, SystemExit) as error:
            if self.plugin_of(name) is None:
                raise
            raise self._failure(name, error) from error

    @contextmanager
    def tolerating(self, name: str) -> Iterator[None]:
        """Like `blaming`, but leave the block and go on. Each kind gets only one warning."""
        try:
            with self.blaming(name):
                yield
        except PluginError as error:
            self.warn(name, error)
        except SkyTwinError as error:
            if self.plugin_of(name) is None:
                raise
            self.warn(name, self._failure(name, error))

    def guarded(self, name: str, made: _Object) -> _Object:
        """Return an object that a kind has made. If it is a plugin's, each call is `blaming`."""
        if self.plugin_of(name) is None:
            return made
        return cast(_Object, _Guarded(made, lambda: self.blaming(name)))

    def warn(self, name: str, error: PluginError) -> None:
        """Log a plugin's error, unless this kind or this very error has been reported already."""
        keys = {(self.group, name), ("", str(error))}
        if _reported.isdisjoint(keys):
            log.warning("%s", error, exc_info=error if log.isEnabledFor(logging.DEBUG) else None)
        _reported.update(keys)

    def _failure(self, name: str, error: BaseException) -> PluginError:
        problem = f"failed in its {self.noun} `{name}`: {_describe(error)}"
        return _error(self._plugins[name], problem)

    @property
    def _plugins(self) -> dict[str, PluginEntry]:
        """The group's entry points by name. One that takes a built-in's name gets a warning."""
        entries = [entry for entry in installed_entries() if entry.group == self.group]
        for entry in entries:
            if entry.name in self._built_in:
                with self.tolerating(entry.name):
                    self.load(entry)
        return {entry.name: entry for entry in entries if entry.name not in self._built_in}


class _Guarded:
    """Stands in for an object, and reads its attributes and calls its methods inside `guard`."""

    def __init__(self, target: object, guard: Callable[[], AbstractContextManager[None]]) -> None:
        self._target, self._guard = target, guard

    def __getattr__(self, name: str) -> Any:
        with self._guard():
            value = getattr(self._target, name)

        def call(*arguments: Any, **keywords: Any) -> Any:
            with self._guard():
                return value(*arguments, **keywords)

        return call if callable(value) else value


def _imported(entry: PluginEntry) -> object:
    """Return the object that an entry point names, or else the exception that says why not."""
    module = _resolved(entry.target.partition(":")[0])  # A module that fails is run only once.
    return module if isinstance(module, BaseException) else _resolved(entry.target)


@cache
def _resolved(name: str) -> object:
    try:
        with redirect_stdout(sys.stderr):  # Standard output may be carrying JSON.
            return pkgutil.resolve_name(name if ":" in name else f"{name}:")
    except (Exception, SystemExit) as error:
        return error


@cache
def _digest(entries: tuple[PluginEntry, ...]) -> str:
    """Return the digest of one package, from its entry points and its Python files."""
    scoring = (entry for entry in entries if entry.group in SCORING_GROUPS)
    broken = [isinstance(_imported(entry), BaseException) for entry in scoring]
    digest = hashlib.sha256(repr((entries, broken)).encode())
    for name in sorted({re.split(r"[.:]", entry.target)[0] for entry in entries}):
        with suppress(OSError, ValueError):
            for file in _source_files(name):
                digest.update(file.read_bytes())
    return f"{entries[0].version}+{digest.hexdigest()[:16]}"


def _source_files(top_level_name: str) -> list[Path]:
    spec = find_spec(top_level_name)
    if spec and (folders := spec.submodule_search_locations):
        return sorted(file for folder in folders for file in Path(folder).rglob("*.py"))
    return [Path(spec.origin)] if spec and spec.origin else []


def _describe(error: BaseException) -> str:
    if isinstance(error, SystemExit):
        return f"it called exit({error.code!r})"
    return f"{type(error).__name__}: {error}".rstrip(".: ")


def _error(entry: PluginEntry, problem: str) -> PluginError:
    return PluginError(
        f"The plugin {entry.package} {entry.version} {problem}. Mend it or uninstall it."
    )
