"""A run's means: a row for each task and split, and a column for each score."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from rich.text import Text

from skytwin.cli.output.console import NOT_KNOWN, Page, Row, column_widths, number
from skytwin_core.utils.text import count
from skytwin_replay.analysis.metrics.definition import View
from skytwin_replay.analysis.metrics.registry import shown_in
from skytwin_replay.runs.statistics import Mean
from skytwin_replay.runs.summary import GroupSummary, Means, PaperAverage


@dataclass(frozen=True)
class _Line:
    label: str
    episodes: int
    means: Mapping[str, Mean]


def print_means(
    page: Page,
    heading: str,
    means: Means,
    scores: Callable[[GroupSummary], Mapping[str, Mean]],
    view: View = "full",
) -> None:
    breakdowns = [
        [_Line(label, group.episodes, scores(group)) for label, group in groups.items()]
        for groups in (means.by_task, means.by_split)
        if len(groups) > 1
    ]
    total = _Line("all", means.overall.episodes, scores(means.overall))
    _print(page, heading, breakdowns, total, view)


def print_variant_means(page: Page, heading: str, variants: Mapping[str, GroupSummary]) -> None:
    """Print a row for each variant, and none for them all, whose mean would be nobody's score."""
    groups = variants.values()
    shown = shown_in("summary", (name for group in groups for name in group.metrics))
    known = {name for group in groups for name, mean in group.metrics.items() if mean.n}
    scores = [metric.name for metric in shown if metric.name in known]
    if not scores:
        return
    page.heading(heading)
    lines = [_Line(name, group.episodes, group.metrics) for name, group in variants.items()]
    page.table(["variant", "n", *scores], [_row(scores, line) for line in lines])
    _print_unknowns(page, [line.means[s] for line in lines for s in scores if s in line.means])


def print_paper_average(page: Page, heading: str, average: PaperAverage) -> None:
    def line(label: str, means: Mapping[str, Mean]) -> _Line:
        return _Line(label, means["success"].n + means["success"].unknown, means)

    breakdowns = [
        [line(label, means) for label, means in groups.items()]
        for groups in (average.by_map, average.by_family)
    ]
    _print(page, heading, breakdowns, line("overall", average.overall), "full")


def _print(
    page: Page, heading: str, breakdowns: Sequence[Sequence[_Line]], total: _Line, view: View
) -> None:
    known = (name for name, mean in total.means.items() if mean.n or mean.bounds)
    scores = [metric.name for metric in shown_in(view, known)]
    if not scores:
        return
    page.heading(heading)
    for index, part in enumerate(_parts(page.width, scores, breakdowns, total)):
        if index:
            page.say("")
        page.table(["", "n", *part], *_sections(part, breakdowns, total))
    shown = [total.means[name] for name in scores]
    most = max(shown, key=lambda mean: mean.n)
    if most.tasks < most.n and any(mean.interval for mean in shown):
        tasks = count(most.tasks, "different task")
        page.footnote(f"The intervals rest on {tasks}, since repeats are not independent.")
    _print_unknowns(page, shown)


def _print_unknowns(page: Page, shown: Sequence[Mean]) -> None:
    if any(mean.bounds for mean in shown):
        page.footnote("a–b: between these, depending on the episodes whose outcome is not known.")
    if any(mean.unknown and mean.mean is not None for mean in shown):
        page.footnote("*: over only the episodes for which it is known.")


def _parts(
    width: int, scores: list[str], breakdowns: Sequence[Sequence[_Line]], total: _Line
) -> list[list[str]]:
    """Split the scores into as few tables as fit the page."""

    def fits(part: list[str]) -> bool:
        rows = [row for rows in _sections(part, breakdowns, total) for row in rows]
        widths = column_widths([["", "n", *part], *rows])
        return sum(widths) + len(widths) - 1 <= width

    for tables in range(1, len(scores) + 1):
        size = math.ceil(len(scores) / tables)
        parts = [scores[start : start + size] for start in range(0, len(scores), size)]
        if all(map(fits, parts)):
            return parts
    return [[score] for score in scores]


def _sections(
    scores: list[str], breakdowns: Sequence[Sequence[_Line]], total: _Line
) -> list[list[Row]]:
    footer: list[Row] = [[Text(cell, "bold") for cell in _row(scores, total)]]
    means = {name: total.means[name] for name in scores}
    if total.episodes > 1 and any(mean.interval for mean in means.values()):
        for end, label in enumerate(("95% from", "95% to")):
            ends = (
                number(name, m.interval[end] if m.interval else None) for name, m in means.items()
            )
            footer.append([label, "", *ends])
    if any(mean.unknown for mean in means.values()):
        footer.append(["known", "", *(f"{mean.n:,}" for mean in means.values())])
    body: list[list[Row]] = [[_row(scores, line) for line in lines] for lines in breakdowns]
    return [*body, footer]


def _row(scores: list[str], line: _Line) -> list[str]:
    return [
        line.label,
        f"{line.episodes:,}",
        *(_cell(name, line.means.get(name)) for name in scores),
    ]


def _cell(score: str, mean: Mean | None) -> str:
    if mean and mean.bounds:
        return "{:.2f}–{:.2f}".format(*mean.bounds)
    if mean is None or mean.mean is None:
        return NOT_KNOWN
    return ("*" if mean.unknown else "") + number(score, mean.mean)
