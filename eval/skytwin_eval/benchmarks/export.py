"""`export --layout`: a whole run as a folder that a benchmark's own tools read."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from skytwin_core.files.access import folder_written_whole, is_vacant
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.progress import printable, progress
from skytwin_core.utils.text import count
from skytwin_hil.flight.runner import was_aborted
from skytwin_hil.policies.registry import describe
from skytwin_replay.analysis.result import Result
from skytwin_replay.episode.episode import Episode
from skytwin_replay.readers.base import Source
from skytwin_replay.runs.run import Run

LEFT_OUT = "left_out.txt"

_LONGEST_NAME = 60
_MOST_NAMED = 3


class LeftOutError(Exception):
    """The layout has no place for an episode. The message says why."""


class LayoutWriter(Protocol):
    """Writes episodes in one benchmark's layout."""

    takes_searches: bool

    def __init__(self, folder: Path, run: Run) -> None: ...

    def add(self, episode: Episode, result: Result) -> None: ...

    def finish(self, final: Path) -> tuple[list[str], list[str]]:
        """Complete the folder, and return warnings and the commands that score it at `final`."""
        ...


@dataclass
class LayoutReport:
    """What an export wrote and left out, and what to tell the user."""

    episodes: int = 0
    left_out: list[str] = field(default_factory=list)
    """What the benchmark's averages will lack, and why."""
    warnings: list[str] = field(default_factory=list)
    next_steps: list[str] = field(default_factory=list)


def require_new(to: Path, inputs: Sequence[Path]) -> None:
    """Refuse a folder that holds anything, or that lies inside an input."""
    if not is_vacant(to):
        raise SkyTwinError(f"{to}: it exists, and is not replaced. Give --to a new folder.")
    for path in inputs:
        if to.resolve().is_relative_to(path.resolve()):
            raise SkyTwinError(
                f"{to}: inside {path}, each episode would count twice. Give --to a folder outside."
            )


def write_runs(runs: Mapping[str, Run], make: type[LayoutWriter], to: Path) -> LayoutReport:
    """Write each run in the subfolder of its name, since a scorer would average them all."""
    written = LayoutReport()
    with folder_written_whole(to) as folder:
        for name, run in runs.items():
            own = _write_run(run, make(folder / name, run), to / name)
            written.episodes += own.episodes
            written.left_out += own.left_out
            written.warnings += [f"{name}: {text}" if name else text for text in own.warnings]
            written.next_steps = written.next_steps or own.next_steps
        if not written.episodes:
            reasons = [*written.left_out[:_MOST_NAMED], *written.warnings[:_MOST_NAMED]]
            raise SkyTwinError("\n".join([f"{to}: no episode fits this layout.", *reasons]))
        for reason in written.left_out:
            append_line(folder / LEFT_OUT, one_line(reason))
    return written


def _write_run(run: Run, writer: LayoutWriter, final: Path) -> LayoutReport:
    """Write one run, with only one episode in memory at a time."""
    chosen, passed_over = _chosen(run, writer.takes_searches)
    written = LayoutReport(left_out=[item.reason for item in run.skipped], warnings=passed_over)
    flown_by: Counter[str] = Counter()
    aborted: Counter[str] = Counter()
    label = f"Writing {count(len(chosen), 'episode')}"
    with progress(label, len(chosen), quiet=len(chosen) < 100) as advance:
        for source, result in chosen:
            try:
                episode = _read(source, result)
                writer.add(episode, result)
            except LeftOutError as error:
                written.left_out.append(f"{_address(source)}: {error}")
            else:
                flown_by[policy_and_vehicle(episode)] += 1
                if result.ending and was_aborted(result):
                    aborted[result.ending] += 1
            advance(1)
    written.episodes = flown_by.total()
    if written.episodes:
        warnings, written.next_steps = writer.finish(final)
        written.warnings += [*_mixing_warning(flown_by), *_abort_warning(aborted), *warnings]
    return written


def _chosen(run: Run, searches: bool) -> tuple[list[tuple[Source, Result]], list[str]]:
    """Return the flights of this benchmark's kind of task, and a warning about any others."""
    flown = not all(result.is_reference for result in run.results)
    pairs = list(zip(run.sources, run.results, strict=True))
    own = [(s, r) for s, r in pairs if r.is_search == searches]
    chosen = [(s, r) for s, r in own if not (flown and r.is_reference)]
    other = "routes go in --layout huge-bench" if searches else "searches go in --layout aerialdojo"
    counts = {other: len(pairs) - len(own), "recordings are not flights": len(own) - len(chosen)}
    return chosen, [
        f"Passed over {count(n, 'episode')}: {what}." for what, n in counts.items() if n
    ]


def _read(source: Source, result: Result) -> Episode:
    if result.diagnosis is None:
        raise LeftOutError("it has not ended: it is being flown, or its process was killed.")
    if result.ending == "server_error":
        raise LeftOutError("its policy's server failed, so it says nothing of the policy.")
    try:
        return source.read()
    except (SkyTwinError, OSError) as error:
        raise LeftOutError(str(error).removeprefix(f"{source.path}: ")) from None


def _mixing_warning(flown_by: Counter[str]) -> Iterator[str]:
    if len(flown_by) > 1:
        named = "; ".join(name for name, _ in flown_by.most_common(_MOST_NAMED))
        yield (
            f"This mixes {len(flown_by):,} policies or vehicles ({named}). To score one alone, "
            "export its own folder, or PATH#NAME."
        )


def _abort_warning(aborted: Counter[str]) -> Iterator[str]:
    if aborted:
        listed = ", ".join(f"{ending}×{n:,}" for ending, n in aborted.items())
        yield f"Written as far as they flew, and so in the averages: {listed}."


def policy_and_vehicle(episode: Episode) -> str:
    """Return what flew an episode, as in `openpi ws://host:8000 on kinematic`."""
    spec = episode.metadata.flown
    if spec.policy and spec.vehicle:
        return f"{describe(spec.policy)} on {spec.vehicle.kind}"
    return episode.metadata.policy or "unknown"


def _address(source: Source) -> str:
    named = source.name in (source.path.name, source.path.stem)
    return str(source.path) if named else f"{source.path}#{source.name}"


def path_part(text: str) -> str:
    """Return a name as one harmless part of a path, whatever characters it has."""
    return re.sub(r"[^\w-]+", "_", text, flags=re.ASCII)[:_LONGEST_NAME] or "_"


def one_line(text: str) -> str:
    return printable(" ".join(text.splitlines()))


def append_line(path: Path, line: str) -> None:
    """Add a line to a file. It is closed again, as a run may need too many to keep open."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8") as file:
        file.write(f"{line}\n")
