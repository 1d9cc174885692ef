"""Episodes' names, lengthened only as far as it takes to tell them apart."""

from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from skytwin.cli.output.console import task_label
from skytwin_replay.analysis.result import Result
from skytwin_replay.analysis.result_table import ResultTable


class EpisodeNames:
    """Gives each episode of a run the shortest name that tells it from the others."""

    def __init__(self, results: Sequence[Result]) -> None:
        self._results = ResultTable.of(results)

    def _named(self, name: str) -> ResultTable:
        return self._results.only(self._results.name == name)

    def beside_its_task(self, result: Result) -> str:
        """Return a name for a table with a task column, adding folders where names repeat."""
        alike = (r for r in self._named(result.name) if _task(r) == _task(result))
        paths = [Path(path).absolute().parts for path in {each.path for each in alike}]
        if len(paths) == 1:
            return result.name
        start, end = (_shared([parts[::way] for parts in paths]) for way in (1, -1))
        return "/".join([*Path(result.path).absolute().parts[start : -end or None], result.name])

    def alone(self, name: str, path: str) -> str:
        """Return a name for a sentence, adding the task too where names repeat."""
        namesakes = self._named(name)
        result = next((each for each in namesakes if each.path == path), None)
        if result is None or len(namesakes) == 1:
            return name
        tasks_differ = len(set(map(_task, namesakes))) > 1
        return (f"{_task(result)} " if tasks_differ else "") + self.beside_its_task(result)


def _shared(paths: Sequence[Sequence[str]]) -> int:
    """Return how many parts all the paths begin with in common."""
    return len(list(takewhile(lambda parts: len(set(parts)) == 1, zip(*paths, strict=False))))


def _task(result: Result) -> str:
    return task_label(result.task, result.split)
