"""Working out the margins of a run from its indexes, which say what each variant tried."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.readers.index.file import INDEX, read_header
from skytwin_replay.readers.index.trial import MarginTrial, VariedRange
from skytwin_replay.runs.margins.margin import Margin
from skytwin_replay.runs.margins.outcomes import tried_value
from skytwin_replay.runs.run import Run


def margins_of(run: Run) -> list[Margin]:
    """Return a margin for each setting that a run varied. A run of any other kind has none."""
    return [margin for path in run.paths for margin in _margins_in(path, run)]


def _margins_in(path: Path, run: Run) -> Iterator[Margin]:
    attempts: dict[VariedRange, dict[float, list[Run]]] = defaultdict(lambda: defaultdict(list))
    for folder, trial in _trials_in(path):
        rows = [n for n, each in enumerate(run.sources) if each.path.is_relative_to(folder)]
        skipped = (item for item in run.skipped if item.path.is_relative_to(folder))
        attempts[trial.varied][trial.value].append(run.only(rows, skipped))
    for varied, at in attempts.items():
        yield Margin.of(varied, (tried_value(value, at[value], varied) for value in at))


def _trials_in(path: Path) -> Iterator[tuple[Path, MarginTrial]]:
    for index in sorted(path.glob(f"*/{INDEX}")):
        with suppress(SkyTwinError):  # The run lists a damaged index among what it skipped.
            if (found := read_header(index)) and found[0].trial:
                yield index.parent, found[0].trial
