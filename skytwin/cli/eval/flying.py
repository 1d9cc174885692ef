"""Flying a suite, with its progress, time left and running scores."""

import logging
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import timedelta
from pathlib import Path

from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

from skytwin.cli.output.suite import problem_lines
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.progress import console
from skytwin_core.utils.text import count
from skytwin_eval.suites.evaluation import Evaluation
from skytwin_eval.suites.progress import Tallies
from skytwin_eval.suites.suite import Suite
from skytwin_eval.suites.workers.executors import ExecutorOptions, executor_for

log = logging.getLogger("skytwin")

_LOG_EVERY_S = 30.0
_A_LONG_WAIT = 20
"""With more episodes than this to go, the first problem is printed at once."""


def fly_suite(suite: Suite, out: Path, options: ExecutorOptions) -> Tallies:
    """Fly what is left of a suite, and return its totals.

    However it ends, what was flown is indexed. If nothing could be flown, that is an error.
    """
    tallies = Tallies(suite.flights_per_variant * len(suite.variants))
    with closing(Evaluation(suite, out)) as evaluation:
        for key in evaluation.fingerprint.unlabelled:
            log.warning("`%s` has no `label`, so this run cannot be resumed.", key)
        for outcome in evaluation.reused():
            tallies.add(outcome)
        tallies.reused = tallies.overall.episodes
        try:
            if tallies.left:
                _fly_the_rest(evaluation, options, tallies)
        except KeyboardInterrupt:
            log.warning("Interrupted.")
        except SkyTwinError as error:
            if tallies.overall.episodes == tallies.overall.broken:
                raise
            log.error("Error: %s", error)
        finally:
            evaluation.drop_unfinished()
            evaluation.write_indexes()
    if 0 < tallies.overall.broken == tallies.overall.episodes:
        raise SkyTwinError("\n".join(["No episode could be flown.", *problem_lines(tallies)]))
    return tallies


def _fly_the_rest(evaluation: Evaluation, options: ExecutorOptions, tallies: Tallies) -> None:
    executor = executor_for(options, evaluation.suite, tallies.left)
    with closing(executor), _terminated_as_by_ctrl_c(), _progress_display(tallies) as show:
        for outcome in evaluation.fly(executor):
            had_no_problem = not tallies.problems
            tallies.add(outcome)
            if had_no_problem and tallies.problems and tallies.left > _A_LONG_WAIT:
                log.warning("%s", problem_lines(tallies)[0])
            show()


@contextmanager
def _terminated_as_by_ctrl_c() -> Iterator[None]:
    """Treat SIGTERM as Ctrl-C. CI and schedulers send it to a job that has run out of time."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


@contextmanager
def _progress_display(tallies: Tallies) -> Iterator[Callable[[], None]]:
    """Yield a function that shows progress: a bar in a terminal, or else a line now and then."""
    began_s = logged_s = time.monotonic()
    columns = SpinnerColumn(), BarColumn(12), TextColumn("{task.description}", markup=False)
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(
            _progress_text(tallies, 0), total=tallies.planned, completed=tallies.reused
        )

        def show() -> None:
            nonlocal logged_s
            now_s = time.monotonic()
            bar.update(
                task, advance=1, description=(text := _progress_text(tallies, now_s - began_s))
            )
            if not console.is_terminal and tallies.left and now_s - logged_s > _LOG_EVERY_S:
                log.info("%s", text)
                logged_s = now_s

        yield show


def _progress_text(tallies: Tallies, elapsed_s: float) -> str:
    overall = tallies.overall
    words = [f"{overall.episodes:,} of {count(tallies.planned, 'episode')}"]
    if tallies.flown:
        words.append(f"{timedelta(seconds=round(elapsed_s * tallies.left / tallies.flown))} left")
    if overall.episodes:
        words.append(f"{overall.passed / overall.episodes:.0%} passed")
    words += [
        f"{m.name} {overall.mean(m.name):.2f}" for m in overall.shown_metrics if not m.is_rate
    ]
    troubled = {"aborted": overall.aborted, "broken": overall.broken}
    return ", ".join(words + [f"{n:,} {how}" for how, n in troubled.items() if n])
