"""Flying the episodes that a run still lacks, and keeping its indexes up to date."""

import logging
import shutil
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Protocol

from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.registry import plugin_digests
from skytwin_eval.suites.job import Job, JobOutcome, JobSettings
from skytwin_eval.suites.resume.fingerprint import fingerprint_of, vehicle_digests
from skytwin_eval.suites.resume.ledger import Ledger
from skytwin_eval.suites.suite import Suite
from skytwin_eval.suites.task_list import SuiteTask
from skytwin_eval.suites.timing import needs_timing
from skytwin_eval.suites.variants import Variant
from skytwin_hil.flight.resolve import file_stem
from skytwin_replay.episode.config import ComponentConfig
from skytwin_replay.readers.index.file import (
    EPISODES,
    FORMAT,
    INDEX,
    IndexHeader,
    IndexRow,
    write_index,
)
from skytwin_replay.readers.index.scenes import IndexedScene
from skytwin_replay.runs.gates.check import why_broken
from skytwin_scene.load import open_scene

log = logging.getLogger("skytwin")

_FILES_IN_A_FOLDER = 1000
_MOST_BROKEN = 20
"""When this many episodes of one variant in one scene break in a row, the set-up is at fault."""
_LEAST_FREE_BYTES = 200 * 10**6
"""The disk space that the flights under way, and then the indexes, still need."""
_UNTIMED = (
    "The policy %s could not be timed beforehand. Each answer is timed as it comes, so its results "
    "depend on the computer's load. To fix its latency, give the suite a `latency_s`."
)
_TIMING_TRIES = 3
"""How many flights a policy is timed on, at most. It may fail at once on one unlucky task."""
_INDEX_EVERY_S = 60.0
_SHARE_FOR_INDEXING = 0.02


class Executor(Protocol):
    """Flies jobs, in local worker processes or on a Ray cluster."""

    def fly(self, jobs: Iterable[Job]) -> Iterator[JobOutcome]: ...

    def close(self) -> None: ...


class Evaluation:
    """One run of a suite into a folder. It resumes an earlier part of the same run."""

    def __init__(self, suite: Suite, out: Path) -> None:
        self.suite, self.out = suite, out
        self.fingerprint = fingerprint = fingerprint_of(suite, out)
        self._ledger, self._flights_each = (
            Ledger(out, suite, fingerprint),
            suite.flights_per_variant,
        )
        file, code = suite.file, fingerprint.digests["SkyTwin"]
        places = out.resolve(), Path.cwd()
        self._job_settings = JobSettings(
            *places, code, fingerprint.plugins, file.ulogs, file.episode_timeout_s
        )
        self._scenes = tuple(IndexedScene.of(open_scene(source)) for source in fingerprint.scenes)
        self._policies = {variant.name: variant.policy.name for variant in suite.variants}
        is_written = self._ledger.files.is_written
        self._pins = {name: pin.without(is_written) for name, pin in fingerprint.policies.items()}
        self._failure_limit, self._index_due_s = _FailureLimit(), 0.0
        self._under_way: dict[tuple[str, int], Job] = {}
        self.latencies_s = self._ledger.latencies_s()
        """The measured latency of each policy that has been timed, by its name."""

    def reused(self) -> Iterator[JobOutcome]:
        """Yield the episodes that an earlier command flew. Broken or missing ones fly again."""
        for variant in self.suite.variants:
            again = []
            for row in self._ledger.rows(variant.name):
                if self._is_reusable(variant, row):
                    yield JobOutcome(variant.name, row)
                else:
                    again.append(row.number)
            self._ledger.forget(variant.name, again)
            self._failure_limit.excuse(variant.name, again)

    def extend(self, variants: Iterable[Variant]) -> None:
        """Add variants that differ from the suite's own only in their faults or their latency."""
        self.suite = replace(self.suite, variants=(*self.suite.variants, *variants))
        digests = self.fingerprint.digests | vehicle_digests(self.suite, self.fingerprint.vehicles)
        self.fingerprint = replace(self.fingerprint, digests=digests)
        self._policies = {variant.name: variant.policy.name for variant in self.suite.variants}
        self._ledger.extend(self.suite, self.fingerprint)

    def fly(self, executor: Executor) -> Iterator[JobOutcome]:
        """Fly the missing episodes, and yield each outcome once it is in the ledger."""
        self._check_room()
        self.write_indexes()  # Should this process be killed, they say that the run is unfinished.
        self._time_policies(executor)
        for outcome in executor.fly(self._jobs()):
            self._ledger.add(outcome, self._policies[outcome.variant])
            job = self._under_way.pop((outcome.variant, outcome.row.number))
            self._failure_limit.add(job, outcome.row)
            yield outcome
            self._check_room()
            if time.monotonic() > self._index_due_s:  # For whoever opens the run as it flies.
                self.write_indexes()

    def drop_unfinished(self) -> None:
        """Delete the files of the flights under way, which would count as failed ones.

        Call it once the workers have ended.
        """
        while self._under_way:
            self._under_way.popitem()[1].clear_files()

    def write_indexes(self) -> None:
        began_s = time.monotonic()
        for variant in self.suite.variants:
            names = variant.policy.name, variant.vehicle.name, variant.faults, variant.name
            rules, plugins = self.suite.file.rules, plugin_digests()
            header = IndexHeader(FORMAT, self._flights_each, rules, *names, self._scenes, plugins)
            header = replace(header, trial=variant.trial, checkpoint=variant.policy.checkpoint)
            write_index(self.out / variant.name / INDEX, header, self._ledger.rows(variant.name))
        now_s = time.monotonic()
        self._index_due_s = now_s + max(_INDEX_EVERY_S, (now_s - began_s) / _SHARE_FOR_INDEXING)

    def close(self) -> None:
        self._ledger.close()

    def _check_room(self) -> None:
        """Raise an error before the disk is full, when not even a failure could be recorded."""
        if (free_bytes := shutil.disk_usage(self.out).free) < _LEAST_FREE_BYTES:
            raise SkyTwinError(
                f"{self.out}: its disk has only {free_bytes // 10**6} MB left. Make room, and the "
                "same command resumes."
            )

    def _is_reusable(self, variant: Variant, row: IndexRow) -> bool:
        path = self.out / variant.name / row.file
        if row.result is None or not path.is_file() or path.stat().st_size != row.size_bytes:
            return False
        return why_broken(row.result) is None

    def _time_policies(self, executor: Executor) -> None:
        """Time each policy that needs it and has not been timed, while nothing else flies."""
        untimed = {v.policy.name: v for v in self.suite.variants if needs_timing(v)}
        for name, variant in untimed.items():
            if name in self.latencies_s:
                continue
            flights = ((task, seed) for task in self.suite.tasks for seed in task.seeds)
            for task, seed in islice(flights, _TIMING_TRIES):
                job = self._job(variant, 0, task, seed)
                spec = replace(job.spec, vehicle=ComponentConfig("kinematic"), frames="none")
                (outcome,) = executor.fly([replace(job, spec=spec, is_timing=True)])
                self._ledger.add_timing(outcome, name)
                if outcome.latency_s is not None:
                    self.latencies_s[name] = outcome.latency_s
                    log.info("The policy %s flies with a latency of %g s.", name, outcome.latency_s)
                    break
            else:
                log.warning(_UNTIMED, name)

    def _jobs(self) -> Iterator[Job]:
        for variant, number, task, seed in self.suite.flights():
            if not self._ledger.has(variant.name, number):
                job = self._job(variant, number, task, seed)
                if self._failure_limit.admits(job):
                    self._under_way[variant.name, number] = job
                    yield job

    def _job(self, variant: Variant, number: int, task: SuiteTask, seed: int) -> Job:
        spec, measured_s = self.suite.spec(variant, task, seed), self.latencies_s
        if needs_timing(variant) and variant.policy.name in measured_s:
            spec = replace(spec, latency_s=measured_s[variant.policy.name])
        return Job(
            self._job_settings,
            variant.name,
            number,
            self._file(variant, number, task, seed),
            spec,
            task.digest,
            self.fingerprint.scenes[task.scene],
            self._pins[variant.policy.name],
            self.fingerprint.vehicles[variant.vehicle.name],
        )

    def _file(self, variant: Variant, number: int, task: SuiteTask, seed: int) -> str:
        """Return an episode's file name. It is numbered, since benchmarks reuse their names."""
        digits = len(str(self._flights_each - 1))
        words = f"{number:0{digits}}", file_stem(task.name_for(seed)), variant.name
        is_large = self._flights_each > _FILES_IN_A_FOLDER
        subfolder = f"{number // _FILES_IN_A_FOLDER:03}/" if is_large else ""
        return f"{EPISODES}/{subfolder}{'-'.join(filter(None, words))}.mcap"


class _FailureLimit:
    """Gives up on a variant in a scene where nothing flies, so that the others have their turn."""

    def __init__(self) -> None:
        self._in_a_row = Counter[tuple[str, str]]()
        self._excused: set[tuple[str, int]] = set()

    def excuse(self, variant: str, numbers: list[int]) -> None:
        """Exempt episodes that broke before. A resume flies them first, and must get past them."""
        self._excused.update((variant, number) for number in numbers)

    def admits(self, job: Job) -> bool:
        is_excused = (job.variant, job.number) in self._excused
        return is_excused or self._in_a_row[job.variant, job.spec.scene] < _MOST_BROKEN

    def add(self, job: Job, row: IndexRow) -> None:
        variant, scene = place = job.variant, job.spec.scene
        if (variant, job.number) in self._excused or not self.admits(job):
            return
        self._in_a_row[place] = 0 if row.result else self._in_a_row[place] + 1
        if not self.admits(job):
            whose = f" of {variant}" if variant else ""
            log.warning("%d in a row broke, so the rest%s in %s wait.", _MOST_BROKEN, whose, scene)
