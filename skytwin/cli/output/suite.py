"""What `eval` prints before and after it flies."""

import logging
import shlex
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from skytwin.cli.output.console import NOT_KNOWN, Page, Row, commonest, number
from skytwin_core.utils.text import count
from skytwin_eval.suites.progress import Tallies, Tally, problem_lines
from skytwin_eval.suites.suite import Suite
from skytwin_hil.policies import describe
from skytwin_replay.analysis.metrics.built_in import TASK_DONE

log = logging.getLogger("skytwin")


def print_plan(suite: Suite) -> None:
    page, scenes = Page(), Counter[str]()
    for task in suite.tasks:
        scenes[task.scene] += len(task.seeds)
    total = count(suite.flights_per_variant * len(suite.variants), "episode")
    page.heading(f"{suite.path} has no mistake that shows before flying. It makes {total}.")
    for scene, flights in scenes.items():
        page.say(f"Each variant makes {count(flights, 'flight')} in {scene}.")
    rows = [
        [v.name or NOT_KNOWN, describe(v.policy.part), v.vehicle.part.kind, v.faults]
        for v in suite.variants
    ]
    page.table(["variant", "policy", "vehicle", "faults"], rows, words=range(4), folds=1)


def print_tallies(out: Path, suite: Suite, tallies: Tallies) -> None:
    if not tallies.overall.episodes:
        return
    page = Page()
    page.heading(f"{out.resolve().name}: {count(tallies.overall.episodes, 'episode')}")
    scores = [metric.name for metric in tallies.overall.shown_metrics if metric is not TASK_DONE]
    if tallies.overall.routes:
        scores.insert(0, "task_done")
    header = ["", "passed", *scores, "failures"]
    if len(suite.variants) > 1:
        flown = (v.name for v in suite.variants if v.name in tallies.by_variant)
        sections = [_rows({name: tallies.by_variant[name] for name in flown}, scores)]
    else:
        by_task = dict(sorted(tallies.by_task.items()))
        sections = [_rows(by_task, scores)]
        if list(by_task.values()) != [tallies.overall]:
            sections.append(_rows({"all": tallies.overall}, scores))
    page.table(header, *sections, words=(0, len(header) - 1), folds=len(header) - 1)
    if unknown := tallies.overall.unknown:
        page.say(f"{unknown:,} have no verdict. `skytwin score` says why.", "yellow")


def print_outcome(out: Path, suite: Suite, tallies: Tallies) -> None:
    page, broken = Page(whole_lines=True), tallies.overall.broken
    page.say("")
    page.say(f"{tallies.flown:,} flown, {tallies.reused:,} reused.", "bold")
    for line in problem_lines(tallies):
        log.warning("%s", line)
    if broken:
        text = f"No result for {count(broken, 'episode')}: not passed, and in no other score."
        page.say(f"{text} The same command tries again.", "yellow")
    if tallies.left:
        page.say(f"{tallies.left:,} are still to fly. The same command resumes.", "yellow")
    if tallies.overall.episodes > broken:
        purpose = "Watch them" if tallies.overall.passed == tallies.overall.episodes else "See why"
        page.verbatim(f"{purpose}: {_command('view', out)}", "dim")
        if len(suite.variants) > 1:
            folders = [out / variant.name for variant in suite.variants[:2]]
            page.verbatim(f"Compare: {_command('compare', *folders)}", "dim")


def _command(*words: object) -> str:
    return shlex.join(["skytwin", *map(str, words)])


def _rows(tallies: Mapping[str, Tally], scores: list[str]) -> list[Row]:
    return [
        [
            name,
            f"{tally.passed:,} of {tally.episodes:,}",
            *(_cell(tally, score) for score in scores),
            commonest(dict(tally.causes.most_common())),
        ]
        for name, tally in tallies.items()
    ]


def _cell(tally: Tally, score: str) -> str:
    """Return a mean, or for `task_done` a count, in which an unknown one is not done."""
    if score == "task_done":
        return f"{tally.done:,} of {tally.routes:,}" if tally.routes else NOT_KNOWN
    return number(score, tally.mean(score))
