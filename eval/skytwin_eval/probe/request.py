"""Probing a run with a policy: loading it, asking it, and keeping the result."""

import json
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from skytwin_core.files.outputs import Output
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.progress import progress
from skytwin_core.utils.redaction import redacted, redacted_data
from skytwin_core.utils.text import count
from skytwin_core.utils.validation import plain
from skytwin_eval.probe.asking import Questioner
from skytwin_eval.probe.cases import Case, cases_of
from skytwin_eval.probe.experiments.memory import state_clearer
from skytwin_eval.probe.study import Study
from skytwin_hil.flight.options import branch_interface
from skytwin_hil.flight.resolve import file_stem
from skytwin_hil.flight.runner import close_policy
from skytwin_hil.interfaces import flown_through
from skytwin_hil.policies import make_policy
from skytwin_hil.policies.base import Policy
from skytwin_hil.policies.registry import describe
from skytwin_hil.policies.watchdog import PolicyThread
from skytwin_hil.vehicles.errors import PolicyError
from skytwin_replay.episode.config import ComponentConfig, FlightOptions
from skytwin_replay.episode.episode import Episode
from skytwin_replay.runs.probes.files import probe_output
from skytwin_replay.runs.probes.result import Probe
from skytwin_replay.runs.run import Run

log = logging.getLogger("skytwin")

DEFAULT_BUDGET = 500


@dataclass(frozen=True, eq=False)
class ProbeRequest:
    """What a user asks to probe with. A policy that an episode names is never loaded."""

    options: FlightOptions
    """The policy, its timeouts and the seed."""
    interface: ComponentConfig | None = None
    """By default the one that suits the policy. An episode flown through it gives its settings."""
    budget: int = DEFAULT_BUDGET
    load: Callable[[ComponentConfig, str], Policy] = make_policy

    def __post_init__(self) -> None:
        if isinstance(self.budget, bool) or not isinstance(self.budget, int) or self.budget < 1:
            raise SkyTwinError(f"--budget is {self.budget!r}. Give a whole number, 1 or more.")

    @property
    def policy_name(self) -> str:
        policy = self.options.policy
        return redacted(policy.settings["name"] if policy.kind == "object" else describe(policy))

    def output(self, run: Path, out: Path | None, part: str | None, force: bool = False) -> Output:
        """Return the file that will keep the result. Raise now if it cannot be written.

        `part` names the part of the run that is probed, so that the whole run's probe is kept.
        """
        name = file_stem(self.policy_name.rpartition("/")[2])
        output = probe_output(run, f"{name}.{file_stem(part)}" if part else name, out, force)
        output.check()
        return output

    def probe_run(self, run: Run) -> Probe:
        """Run every experiment on the most telling episodes of a run."""
        cases, problems = cases_of(run, self.options, self._interface_for)
        notes = [f"Left out {count(len(problems), 'episode')}. {problems[0]}"] if problems else []
        with self._study(cases, notes) as study:
            why = _why_cut_short(study, study.run)
            return self._result(study, why, () if why else study.gaps())

    def probe_step(self, run: Run, index: int, step: int) -> Probe:
        """Probe one step of one of a run's episodes. The result has one entry in `steps`.

        It has none, and a note, if the policy fails there or the budget does not reach so far.
        """
        cases, _ = cases_of(run.only([index], ()), self.options, self._interface_for)
        with self._study(cases, []) as study:
            why = _why_cut_short(study, lambda: study.run_at(step))
            return replace(self._result(study, why, ()), only_step=step)

    @contextmanager
    def _study(self, cases: list[Case], notes: list[str]) -> Iterator[Study]:
        policy = self.load(self.options.policy, cases[0].spec.interface.kind)
        queries = "1 query" if self.budget == 1 else f"{self.budget:,} queries"
        log.info("Sending at most %s, from %s.", queries, count(len(cases), "episode"))
        try:
            with PolicyThread() as thread, progress("Probing", self.budget) as advance:
                questioner = Questioner(policy, thread, self.budget, advance)
                questioner.forget = state_clearer(policy)
                yield Study(questioner, cases, notes=notes)
        finally:
            close_policy(policy)

    def _result(self, study: Study, why_cut_short: str | None, gaps: tuple[str, ...]) -> Probe:
        result = study.result(self.policy_name)
        notes = map(redacted, filter(None, (why_cut_short, *result.notes, *gaps)))
        is_whole = why_cut_short is None and not study.repeats.leaks
        return replace(result, notes=tuple(notes), finished=is_whole)

    def _interface_for(self, episode: Episode) -> ComponentConfig:
        if self.interface is None:
            return branch_interface(episode, self.options.policy)
        theirs = flown_through(episode)
        return theirs if self.interface == ComponentConfig(theirs.kind) else self.interface


def keep(result: Probe, output: Output) -> None:
    with output.written() as partial:
        partial.write_text(json.dumps(redacted_data(plain(result))) + "\n", encoding="utf-8")


def _why_cut_short(study: Study, work: Callable[[], None]) -> str | None:
    """Do the work, and return why it ended early. Before the first answer, that is an error."""
    try:
        work()
    except (PolicyError, KeyboardInterrupt) as error:
        if not any(study.questioner.known.values()):
            raise
        why = str(error) if isinstance(error, PolicyError) else "It was interrupted."
        return f"The probe ended at query {study.questioner.queries}. {why}"
    return None
