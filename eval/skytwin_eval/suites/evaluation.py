"""Flying what a run still lacks, and keeping its indexes true."""

import logging
import shutil
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Protocol

from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.registry import plugin_digests
from skytwin_eval.suites.job import Job, JobOutcome, JobSettings
from skytwin_eval.suites.resume.fingerprint import fingerprint_of
from skytwin_eval.suites.resume.ledger import Ledger
from skytwin_eval.suites.suite import Suite
from skytwin_eval.suites.task_list import SuiteTask
from skytwin_eval.suites.variants import Variant
from skytwin_hil.flight.resolve import file_stem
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
"""So many in a row, of one variant in one scene, are a fault of the set-up."""
_LEAST_FREE_BYTES = 200 * 10**6
"""Enough for the flights that are under way, and then for the indexes."""
_INDEX_EVERY_S = 60.0
_SHARE_FOR_INDEXING = 0.02


class Executor(Protocol):
    def fly(self, jobs: Iterable[Job]) -> Iterator[JobOutcome]: ...

    def close(self) -> None: ...


class Evaluation:
    def __init__(self, suite: Suite, out: Path) -> None:
        self.suite, self.out = suite, out
        self.fingerprint = fingerprint = fingerprint_of(suite, out)
        self._ledger, self._flights_each = Ledger(out, suite, fingerprint), suite.flights_each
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

    def reused(self) -> Iterator[JobOutcome]:
        """What an earlier command left. The broken and the missing are forgotten, to fly again."""
        for variant in self.suite.variants:
            again = []
            for row in self._ledger.rows(variant.name):
                if self._is_reusable(variant, row):
                    yield JobOutcome(variant.name, row)
                else:
                    again.append(row.number)
            self._ledger.forget(variant.name, again)
            self._failure_limit.excuse(variant.name, again)

    def fly(self, executor: Executor) -> Iterator[JobOutcome]:
        self._check_room()
        self.write_indexes()  # Should this process be killed, they say that the run is unfinished.
        for outcome in executor.fly(self._jobs()):
            self._ledger.add(outcome, self._policies[outcome.variant])
            job = self._under_way.pop((outcome.variant, outcome.row.number))
            self._failure_limit.add(job, outcome.row)
            yield outcome
            self._check_room()
            if time.monotonic() > self._index_due_s:  # For whoever opens the run as it flies.
                self.write_indexes()

    def drop_unfinished(self) -> None:
        """Once the workers have gone. A flight that we cut short would count as a failed one."""
        while self._under_way:
            self._under_way.popitem()[1].clear_files()

    def write_indexes(self) -> None:
        began_s = time.monotonic()
        for variant in self.suite.variants:
            names = variant.policy.name, variant.vehicle.name, variant.faults, variant.name
            rules, plugins = self.suite.file.rules, plugin_digests()
            header = IndexHeader(FORMAT, self._flights_each, rules, *names, self._scenes, plugins)
            write_index(self.out / variant.name / INDEX, header, self._ledger.rows(variant.name))
        now_s = time.monotonic()
        self._index_due_s = now_s + max(_INDEX_EVERY_S, (now_s - began_s) / _SHARE_FOR_INDEXING)

    def close(self) -> None:
        self._ledger.close()

    def _check_room(self) -> None:
        """On a full disk, every episode would break, and nothing could even record that."""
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

    def _jobs(self) -> Iterator[Job]:
        for variant, number, task, seed in self.suite.flights():
            if not self._ledger.has(variant.name, number):
                job = self._job(variant, number, task, seed)
                if self._failure_limit.admits(job):
                    self._under_way[variant.name, number] = job
                    yield job

    def _job(self, variant: Variant, number: int, task: SuiteTask, seed: int) -> Job:
        return Job(
            self._job_settings,
            variant.name,
            number,
            self._file(variant, number, task, seed),
            self.suite.spec(variant, task, seed),
            task.digest,
            self.fingerprint.scenes[task.scene],
            self._pins[variant.policy.name],
            self.fingerprint.vehicles[variant.vehicle.name],
        )

    def _file(self, variant: Variant, number: int, task: SuiteTask, seed: int) -> str:
        """The number keeps names apart, since benchmarks count anew in each task and split."""
        digits = len(str(self._flights_each - 1))
        words = f"{number:0{digits}}", file_stem(task.name_for(seed)), variant.name
        subfolder = f"{number // _FILES_IN_A_FOLDER:03}/" * (
            self._flights_each > _FILES_IN_A_FOLDER
        )
        return f"{EPISODES}/{subfolder}{'-'.join(filter(None, words))}.mcap"


class _FailureLimit:
    """Gives up on a variant in a scene where nothing flies, so that the others have their turn."""

    def __init__(self) -> None:
        self._in_a_row = Counter[tuple[str, str]]()
        self._excused: set[tuple[str, int]] = set()

    def excuse(self, variant: str, numbers: list[int]) -> None:
        """Those that broke before come first in a resume, and must not bar the way to the rest."""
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
            whose = f" of {variant}" * bool(variant)
            log.warning("%d in a row broke, so the rest%s in %s wait.", _MOST_BROKEN, whose, scene)
