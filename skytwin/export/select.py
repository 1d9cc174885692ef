"""Selecting the episodes to export."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.readers.base import Source
from skytwin_replay.runs.addresses import addresses_of, split_address
from skytwin_replay.runs.run import Run

_MOST_LISTED = 5


@dataclass(frozen=True)
class Pick:
    """`PATH`, or `PATH#NAME` for some of the episodes there. `NAME` may hold wildcards."""

    path: Path
    name: str | None

    def covers(self, source: Source) -> bool:
        here = self.path.absolute()
        return any(file.absolute().is_relative_to(here) for file in (source.path, *source.files))

    def takes(self, source: Source) -> bool:
        return source.is_named(self.name) and self.covers(source)


def grouped(addresses: Sequence[Path], apart: bool) -> list[list[Pick]]:
    """Group the paths into runs. Loose files form one run, unless all are kept `apart`."""
    groups: dict[object, list[Pick]] = {}
    for number, address in enumerate(addresses):
        pick = Pick(*split_address(str(address)))
        key = number if apart else pick.path if pick.path.is_dir() else None
        groups.setdefault(key, []).append(pick)
    return list(groups.values())


def paths_of(picks: Sequence[Pick]) -> list[Path]:
    return list(dict.fromkeys(pick.path for pick in picks))


def narrowed(run: Run, picks: Sequence[Pick]) -> Run:
    """Return the run with only the picked episodes, and the problems that may concern them."""
    whole = [pick.path for pick in picks if pick.name is None]
    if len(whole) == len(picks):
        return run
    for pick in picks:
        if pick.name is not None and not any(map(pick.takes, run.sources)):
            raise SkyTwinError(_none_named(run, pick))
    rows = [row for row, source in enumerate(run.sources) if any(p.takes(source) for p in picks)]
    skipped = (item for item in run.skipped if any(map(item.path.is_relative_to, whole)))
    return run.only(rows, skipped)


def require_one(runs: Sequence[Run], what: str) -> None:
    sources = [source for run in runs for source in run.sources]
    if len(sources) > 1:
        raise SkyTwinError(
            f"{what[0].upper()}{what[1:]} holds one episode, and this is {len(sources):,}. "
            f"Pick by path, or as PATH#NAME:{_listed(addresses_of(sources))}"
        )


def _none_named(run: Run, pick: Pick) -> str:
    names = list(dict.fromkeys(source.name for source in run.sources if pick.covers(source)))
    unread = [item.reason for item in run.skipped if item.path.is_relative_to(pick.path)]
    lines = [f"{pick.path}: no readable episode there is named `{pick.name}`."]
    if names:
        lines.append(f"It holds:{_listed(names)}")
    return "\n".join(lines + [f"Skipped: {reason}" for reason in unread[:_MOST_LISTED]])


def _listed(words: Sequence[str]) -> str:
    lines = [shlex.quote(word) for word in words[:_MOST_LISTED]]
    if len(words) > _MOST_LISTED:
        lines.append(f"… and {len(words) - _MOST_LISTED:,} more")
    return "".join(f"\n  {line}" for line in lines)
