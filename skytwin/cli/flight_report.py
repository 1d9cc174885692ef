"""What `fly` and `sim` print, and the status with which they exit."""

import logging
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from skytwin.cli.options.gates import Gating
from skytwin.cli.options.inputs import skipped_lines
from skytwin.cli.output.console import MARKS, Page
from skytwin.cli.output.episodes import pace_lines, place_of, print_story, score_cell
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.text import count
from skytwin_hil.flight.flight import Flight
from skytwin_hil.flight.runner import result_of, rules_of, was_aborted
from skytwin_hil.policies import describe
from skytwin_replay.analysis.metrics.registry import shown_in
from skytwin_replay.analysis.result import Result
from skytwin_replay.analysis.verdict import Diagnosis
from skytwin_replay.episode.autopilot_logs import AUTOPILOT_LOGS, logs_beside
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.episode.sim import SimOutcome
from skytwin_replay.readers.base import Skipped
from skytwin_replay.runs.gates.definition import Gate
from skytwin_replay.runs.run import Run
from skytwin_replay.runs.summary import verdict_of

log = logging.getLogger("skytwin")


class FlightReport:
    def __init__(self) -> None:
        self._page = Page(whole_lines=True)
        self._results: list[Result] = []
        self._skipped: list[Skipped] = []
        self._unflown: list[Skipped] = []
        self._cut_short = self._gate_failed = False
        self._rules = ScoringConfig()
        self._gates: tuple[Gate, ...] = ()

    @property
    def exit_status(self) -> int:
        aborted = any(was_aborted(result, self._gates) for result in self._results)
        return int(aborted or self._cut_short or self._gate_failed or bool(self._skipped))

    def follow(self, flights: Iterable[Flight | Skipped], aside: bool = False) -> None:
        """Report each flight as it ends. If none could be flown, that is an error.

        With `aside`, they are scored on another thread, so that a simulation runs on meanwhile.
        """
        try:
            with ExitStack() as reports, ThreadPoolExecutor(1) as pool:
                for flight in flights:
                    if isinstance(flight, Skipped):
                        self._skipped.append(flight)
                    elif aside:
                        reports.callback(pool.submit(self._report, flight).result)
                    else:
                        self._report(flight)
        except KeyboardInterrupt:
            self._stop_early("The run was interrupted.")
        except SkyTwinError as error:
            if not self._results:
                raise
            log.error("Error: %s", error)
            self._stop_early(str(error))
        self._conclude()

    def gate(self, gating: Gating, name: str, baseline: Run | None = None) -> None:
        self._gates = gating.gates
        if gating.gates or gating.junit:
            baseline = baseline and baseline.judged_by(self._rules)
            gated = gating.check(name, self._results, self._skipped + self._unflown, baseline)
            self._gate_failed = bool(gating.conclude(gated))

    def _stop_early(self, why: str) -> None:
        self._cut_short = True
        self._unflown.append(Skipped(Path("the remaining flights"), why))

    def _report(self, flight: Flight) -> None:
        result, spec, page = result_of(flight), flight.spec, self._page
        self._results.append(result)
        self._rules = rules_of(flight)
        mark, scores = MARKS[result.success], result.metrics
        known = [m.name for m in shown_in("flight", scores) if scores[m.name] is not None]
        page.heading(result.instruction or result.name)
        page.say(f"{mark} {verdict_of(result)}", str(mark.style), hang=2)
        print_story(page, result)
        if result.diagnosis and result.diagnosis.cause != "none":
            page.say(_cause_line(result.diagnosis))
        if known:
            page.say("  ".join(f"{name} {score_cell(result, name)}" for name in known))
        if result.sim:
            page.say(_sim_line(result.sim, spec.vehicle.kind))
        else:
            page.say(
                f"{count(flight.step_count, 'step')} by {describe(spec.policy)}, "
                f"on {spec.vehicle.kind}, through {spec.interface.kind}"
            )
        for line in pace_lines(result):
            page.say(line)
        for kept in logs_beside(Path(result.path)):
            page.verbatim(f"{AUTOPILOT_LOGS[kept.suffix]}'s own log: {kept}")
        page.verbatim(result.path)
        for note in result.notes:
            log.warning("Note: %s", note)
        for finding in result.diagnosis.findings if result.diagnosis else ():
            if finding.kind == "through_splats":
                log.warning("%s", finding.text)

    def _conclude(self) -> None:
        lines = skipped_lines(self._skipped, where="")
        if lines and not self._results:
            raise SkyTwinError("\n".join(lines))
        for line in lines:
            log.warning("Skipped: %s", line)
        if len(self._results) > 1:
            passed = sum(result.success is True for result in self._results)
            cut = sum(result.ending == "server_error" for result in self._results)
            unserved = f" The policy's server failed in {cut}." if cut else ""
            self._page.heading(f"{passed} of {len(self._results)} flights succeeded.{unserved}")


def _sim_line(outcome: SimOutcome, vehicle: str) -> str:
    factor, status = outcome.real_time_factor, outcome.exit_status
    pace = f", at {factor:.2f} times real time ({outcome.speed:g} was asked for)" if factor else ""
    exited = "" if status is None else f" The program's exit status was {status}."
    frames = "".join(
        f" `{name}` dropped {count.dropped:,} of {count.due:,} frames."
        for name, count in outcome.frames.items()
    )
    return f"Simulated on {vehicle}{pace}.{exited}{frames}"


def _cause_line(diagnosis: Diagnosis) -> str:
    layer = f" At fault: the {diagnosis.layer}." if diagnosis.layer else ""
    went = f" Went to {place}." if (place := place_of(diagnosis)) else ""
    return f"Cause: {diagnosis.cause}.{layer}{went}"
