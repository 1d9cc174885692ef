"""Flying a suite, with its progress, time left and running scores."""

import logging
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import timedelta
from pathlib import Path

from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.progress import console
from skytwin_core.utils.text import count
from skytwin_eval.suites.evaluation import Evaluation, Executor
from skytwin_eval.suites.progress import Tallies, problem_lines
from skytwin_eval.suites.suite import Suite
from skytwin_eval.suites.variants import Variant
from skytwin_eval.suites.workers.executors import ExecutorOptions, executor_for

log = logging.getLogger("skytwin")

_LOG_EVERY_S = 30.0
_A_LONG_WAIT = 20
"""With more episodes than this to go, the first problem is printed at once."""

MoreVariants = Callable[[], Sequence[Variant]]
"""Returns the variants to add to a suite once all of it has been flown and indexed."""


def fly_suite(
    suite: Suite, out: Path, options: ExecutorOptions, more: MoreVariants | None = None
) -> Tallies:
    """Fly what is left of a suite, and return its totals.

    However it ends, what was flown is indexed. If nothing could be flown, that is an error.
    With `more`, the suite grows until that returns nothing.
    """
    tallies = Tallies(suite.flights_per_variant * len(suite.variants))
    with closing(Evaluation(suite, out)) as evaluation:
        for key in evaluation.fingerprint.unlabelled:
            log.warning("`%s` has no `label`, so this run cannot be resumed.", key)
        for outcome in evaluation.reused():
            tallies.add(outcome)
        tallies.reused = tallies.overall.episodes
        try:
            if tallies.left or _grow(evaluation, tallies, more):
                _fly_the_rest(evaluation, options, tallies, more)
        except KeyboardInterrupt as interrupt:
            tallies.stopped_by = interrupt
            log.warning("Interrupted.")
        except SkyTwinError as error:
            if tallies.overall.episodes == tallies.overall.broken:
                raise
            tallies.stopped_by = error
            log.error("Error: %s", error)
        finally:
            evaluation.drop_unfinished()
            evaluation.write_indexes()
    if 0 < tallies.overall.broken == tallies.overall.episodes:
        raise SkyTwinError("\n".join(["No episode could be flown.", *problem_lines(tallies)]))
    return tallies


def _fly_the_rest(
    evaluation: Evaluation, options: ExecutorOptions, tallies: Tallies, more: MoreVariants | None
) -> None:
    executor = executor_for(options, evaluation.suite, None if more else tallies.left)
    with closing(executor), terminated_as_by_ctrl_c():
        _fly_planned(evaluation, executor, tallies, may_grow=bool(more))
        while _grow(evaluation, tallies, more):
            _fly_planned(evaluation, executor, tallies, may_grow=True)


def _grow(evaluation: Evaluation, tallies: Tallies, more: MoreVariants | None) -> bool:
    """Add the variants that `more` asks for, and return whether there were any."""
    if more is None:
        return False
    evaluation.write_indexes()
    if variants := more():
        evaluation.extend(variants)
        tallies.planned += len(variants) * evaluation.suite.flights_per_variant
    return bool(variants)


def _fly_planned(
    evaluation: Evaluation, executor: Executor, tallies: Tallies, may_grow: bool
) -> None:
    with _progress_display(tallies, _count_text if may_grow else _progress_text) as show:
        for outcome in evaluation.fly(executor):
            had_no_problem = not tallies.problems
            tallies.add(outcome)
            if had_no_problem and tallies.problems and tallies.left > _A_LONG_WAIT:
                log.warning("%s", problem_lines(tallies)[0])
            show()


@contextmanager
def terminated_as_by_ctrl_c() -> Iterator[None]:
    """Treat SIGTERM as Ctrl-C. CI and schedulers send it to a job that has run out of time."""
    if threading.current_thread() is not threading.main_thread():
        yield  # No other thread can handle a signal.
        return
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


@contextmanager
def _progress_display(
    tallies: Tallies, text_of: Callable[[Tallies, float], str]
) -> Iterator[Callable[[], None]]:
    """Yield a function that shows progress: a bar in a terminal, or else a line now and then."""
    began_s = logged_s = time.monotonic()
    columns = SpinnerColumn(), BarColumn(12), TextColumn("{task.description}", markup=False)
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(
            text_of(tallies, 0), total=tallies.planned, completed=tallies.overall.episodes
        )

        def show() -> None:
            nonlocal logged_s
            now_s = time.monotonic()
            bar.update(task, advance=1, description=(text := text_of(tallies, now_s - began_s)))
            if not console.is_terminal and tallies.left and now_s - logged_s > _LOG_EVERY_S:
                log.info("%s", text)
                logged_s = now_s

        yield show


def _count_text(tallies: Tallies, elapsed_s: float) -> str:
    return f"{count(tallies.overall.episodes, 'episode')} so far"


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
