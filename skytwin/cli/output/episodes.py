"""Prints a run's episodes: the worst few in sentences, and the list of them as a table."""

from collections.abc import Mapping
from itertools import groupby
from operator import itemgetter

from skytwin.cli.output.console import (
    MARKS,
    MOST_ROWS,
    NOT_KNOWN,
    Page,
    Row,
    cause_label,
    number,
    task_label,
)
from skytwin.cli.output.names import EpisodeNames
from skytwin_replay.analysis.metrics.built_in import TASK_DONE
from skytwin_replay.analysis.metrics.definition import Metric
from skytwin_replay.analysis.metrics.registry import metric_named, shown_in
from skytwin_replay.analysis.places import the
from skytwin_replay.analysis.result import Result
from skytwin_replay.analysis.result_table import ResultTable
from skytwin_replay.analysis.verdict import Diagnosis
from skytwin_replay.runs.summary import verdict_of

_YES_OR_NO = {True: "yes", False: "no", None: NOT_KNOWN}
_MOST_PRINTED = 3
_INDENT = 2


def print_worst(page: Page, results: ResultTable) -> None:
    """Tell the worst few failures, each with its verdict, place and story."""
    failed = results.having(lambda each: each.has_failed)
    if not failed:
        return
    some = f"The worst {_MOST_PRINTED} of {len(failed):,} failures"
    page.heading(some if len(failed) > _MOST_PRINTED else "What went wrong")
    names = EpisodeNames(results)
    for index, result in enumerate(failed.worst(_MOST_PRINTED)):
        if index:
            page.say("")
        _print_episode(page, result, names.alone(result.name, result.path))


def print_alone(page: Page, result: Result) -> None:
    """Tell a run's only episode, with its whole story and what else was found."""
    _print_episode(page, result, result.name)
    for finding in result.diagnosis.findings if result.diagnosis else ():
        if finding.kind != "official_misleads":
            _print_labelled(page, "Also", finding.text)


def print_story(page: Page, result: Result) -> None:
    """Print what a flight did in each stage. Stages in a row with one story share a line."""
    story = result.diagnosis.story if result.diagnosis else ()
    names = [stage.name for stage in result.stages]
    if len(names) != len(story):
        names = [""] * len(story)
    for index, (line, alike) in enumerate(groupby(zip(story, names, strict=True), itemgetter(0))):
        stages = ", ".join(name for _, name in alike if name)
        _print_labelled(page, "" if index else "Story", f"{stages}: {line}" if stages else line)


def place_of(diagnosis: Diagnosis) -> str | None:
    """Return the place that a flight went to instead of its target, in words."""
    if diagnosis.place:
        return the(diagnosis.place)
    if diagnosis.place_m:
        return f"a spot at ({round(diagnosis.place_m[0])}, {round(diagnosis.place_m[1])})"
    return None


def _print_episode(page: Page, result: Result, name: str) -> None:
    mark, diagnosis = MARKS[result.success], result.diagnosis
    title = ": ".join(filter(None, [name, _cause(diagnosis)]))
    page.say(f"{mark} {title}", str(mark.style), hang=_INDENT)
    if result.instruction:
        _print_labelled(page, "Told", result.instruction)
    if diagnosis and (place := place_of(diagnosis)):
        _print_labelled(page, "Went to", place)
    _print_labelled(page, "Verdict", verdict_of(result))
    print_story(page, result)


def _print_labelled(page: Page, label: str, text: str) -> None:
    page.say(f"{label:<9}{text}", hang=9, indent=_INDENT)


def print_lists(page: Page, results: ResultTable) -> None:
    """List the worst routes and the worst searches, with their main scores."""
    _print_list(page, "Routes", results.having(lambda each: not each.is_search))
    _print_list(page, "Searches", results.having(lambda each: each.is_search))


def _listed_metrics(results: ResultTable) -> list[Metric]:
    return shown_in("list", results.score_names())


def _legend(metrics: Mapping[str, Metric]) -> list[str]:
    """Return a sentence for each column of scores, by its heading."""
    return [f"{name}: {m.meaning[:1].lower()}{m.meaning[1:]}." for name, m in metrics.items()]


def _print_list(page: Page, heading: str, results: ResultTable) -> None:
    if not results:
        return
    page.heading(f"{heading}, worst first")
    names, worst = EpisodeNames(results), results.worst(MOST_ROWS)
    metrics = _listed_metrics(results)
    if not page.is_wide:  # There is room for only the first score that is a number.
        metrics = [m for m in metrics if m.is_rate] + [m for m in metrics if not m.is_rate][:1]
    scores = [metric.name for metric in metrics]
    columns = {"done" if metric is TASK_DONE else metric.name: metric for metric in metrics}
    rows = [_row(result, names.beside_its_task(result), scores) for result in worst]
    header = ["", "task", "episode", *columns, "cause", "step"]
    page.table(header, rows, words=(0, 1, 2, 3 + len(scores)), folds=2)
    page.more(len(results))
    page.say(" ".join([*_legend(columns), "step: where the cause began."]), "dim")


def print_without_task(page: Page, results: ResultTable) -> None:
    """List the episodes that have no task, such as flight logs, with verdicts for scores."""
    if not results:
        return
    page.say("")
    names = EpisodeNames(results)
    metrics = {metric.name: metric for metric in _listed_metrics(results)}
    rows: list[Row] = [
        [
            MARKS[result.success],
            names.alone(result.name, result.path),
            *(score_cell(result, name) for name in metrics),
            verdict_of(result),
        ]
        for result in results.worst(MOST_ROWS)
    ]
    last = 2 + len(metrics)
    page.table(["", "episode", *metrics, "verdict"], rows, words=(0, 1, last), folds=last)
    page.more(len(results))
    scores = "other scores" if metrics else "scores"
    advice = f"With no task there are no {scores}. --reference gives one."
    page.say(" ".join([*_legend(metrics), advice]), "dim")


def score_cell(result: Result, score: str) -> str:
    """Return one episode's score as it is printed."""
    value = result.metrics.get(score)
    if metric_named(score).is_rate:
        return _YES_OR_NO[None if value is None else bool(value)]
    return number(score, value)


def _row(result: Result, name: str, scores: list[str]) -> Row:
    return [
        MARKS[result.success],
        task_label(result.task, result.split),
        name,
        *(score_cell(result, score) for score in scores),
        _cause(result.diagnosis),
        _when(result.diagnosis) if result.diagnosis else "",
    ]


def _cause(diagnosis: Diagnosis | None) -> str:
    if diagnosis is None or diagnosis.cause == "none":
        return ""
    return cause_label(diagnosis.cause, diagnosis.layer)


def _when(diagnosis: Diagnosis) -> str:
    """Return the step at which the cause began, or the time for a log, which has no steps."""
    if diagnosis.step is not None:
        return str(diagnosis.step)
    return "" if diagnosis.t_s is None else f"{diagnosis.t_s:.1f} s"


def pace_lines(result: Result) -> list[str]:
    """Return how a vehicle with physics was paced, how fast it flew, and how it ended up."""
    if (pace := result.pace) is None:
        return []
    paced = f"Pacing: {pace.pacing}. " if pace.pacing else ""
    asked = "" if pace.asked_speed_m_s is None else f"{pace.asked_speed_m_s:.1f} m/s asked for, "
    latency = "" if pace.latency_s is None else f" Latency: {pace.latency_s:.2f} s."
    lines = [
        f"{paced}Speed: {asked}{pace.speed_m_s:.1f} m/s flown on average, "
        f"{pace.top_speed_m_s:.1f} at most.{latency}"
    ]
    findings = result.diagnosis.findings if result.diagnosis else ()
    return lines + [finding.text for finding in findings if finding.kind == "run_out"]
