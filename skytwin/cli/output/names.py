"""Episodes' names, lengthened only as far as it takes to tell them apart."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from skytwin.cli.output.console import task_label
from skytwin_replay.analysis.result import Result


class Names:
    def __init__(self, results: Sequence[Result]) -> None:
        self._namesakes: dict[str, list[Result]] = defaultdict(list)
        for result in results:
            self._namesakes[result.name].append(result)

    def beside_its_task(self, result: Result) -> str:
        """With the folders that set it apart from other runs' episodes of that name and task."""
        alike = (r for r in self._namesakes[result.name] if _task(r) == _task(result))
        paths = [Path(path).absolute().parts for path in {each.path for each in alike}]
        if len(paths) == 1:
            return result.name
        start, end = (_shared([parts[::way] for parts in paths]) for way in (1, -1))
        return "/".join([*Path(result.path).absolute().parts[start : -end or None], result.name])

    def alone(self, name: str, path: str) -> str:
        """For a sentence, where no column gives the task."""
        namesakes = self._namesakes[name]
        result = next((each for each in namesakes if each.path == path), None)
        if result is None or len(namesakes) == 1:
            return name
        tasks_differ = len(set(map(_task, namesakes))) > 1
        return f"{_task(result)} " * tasks_differ + self.beside_its_task(result)


def _shared(paths: Sequence[Sequence[str]]) -> int:
    """How many parts they all begin with."""
    return len(list(takewhile(lambda parts: len(set(parts)) == 1, zip(*paths, strict=False))))


def _task(result: Result) -> str:
    return task_label(result.task, result.split)
