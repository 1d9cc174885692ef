"""Flying what a run still lacks, and keeping its indexes true."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Protocol

from skytwin_hil.planning import file_stem
from skytwin_hil.suites.errands import Errand
from skytwin_hil.suites.identity import identity_of
from skytwin_hil.suites.job import Job, Outcome, Terms
from skytwin_hil.suites.ledger import Ledger
from skytwin_hil.suites.suite import Suite
from skytwin_hil.suites.variants import Variant
from skytwin_replay.gates_check import why_broken
from skytwin_replay.run_index import EPISODES, INDEX, Header, Row, write_index
from skytwin_scene.errors import SkyTwinError

_FILES_IN_A_FOLDER = 1000
_MOST_ALIKE = 20
"""So many in a row that fail for the very same reason are a fault of the set-up."""


class Runner(Protocol):
    def fly(self, jobs: Iterable[Job]) -> Iterator[Outcome]: ...

    def close(self) -> None: ...


class Evaluation:
    def __init__(self, suite: Suite, out: Path) -> None:
        self.suite, self.out = suite, out
        self.identity = identity = identity_of(suite)
        self._ledger, self._each = Ledger(out, suite, identity), suite.flights_each
        file, code = suite.file, identity.digests["SkyTwin"]
        places = out.resolve(), Path.cwd()
        self._terms = Terms(*places, code, file.rules, file.ulogs, file.episode_timeout_s)

    def reused(self) -> Iterator[Outcome]:
        """What an earlier command left. The broken and the missing are forgotten, to fly again."""
        for variant in self.suite.variants:
            again = []
            for row in self._ledger.rows(variant.name):
                if self._is_sound(variant, row):
                    yield Outcome(variant.name, row)
                else:
                    again.append(row.number)
            self._ledger.forget(variant.name, again)

    def fly(self, runner: Runner) -> Iterator[Outcome]:
        self.write_indexes()  # Should this process be killed, they say that the run is unfinished.
        reason, alike = None, 0
        for outcome in runner.fly(self._jobs()):
            self._ledger.add(outcome)
            yield outcome
            alike = alike + 1 if outcome.row.reason == reason else 1
            reason = outcome.row.reason
            if reason and alike == _MOST_ALIKE:
                raise SkyTwinError(f"{alike} episodes in a row failed alike. {reason}")

    def write_indexes(self) -> None:
        for variant in self.suite.variants:
            names = variant.policy.name, variant.vehicle.name, variant.faults
            header = Header(1, self._each, self.suite.file.rules, *names)
            write_index(self.out / variant.name / INDEX, header, self._ledger.rows(variant.name))

    def close(self) -> None:
        self._ledger.close()

    def _is_sound(self, variant: Variant, row: Row) -> bool:
        path = self.out / variant.name / row.file
        if row.result is None or not path.is_file() or path.stat().st_size != row.size_bytes:
            return False
        return why_broken(row.result) is None

    def _jobs(self) -> Iterator[Job]:
        identity = self.identity
        for variant, number, errand, seed in self.suite.flights():
            if not self._ledger.has(variant.name, number):
                yield Job(
                    self._terms,
                    variant.name,
                    number,
                    self._file(variant, number, errand, seed),
                    self.suite.spec(variant, errand, seed),
                    identity.scenes[errand.scene],
                    identity.policies[variant.policy.name],
                    identity.vehicles[variant.vehicle.name],
                )

    def _file(self, variant: Variant, number: int, errand: Errand, seed: int) -> str:
        """The number keeps names apart, since benchmarks count anew in each task and split."""
        digits = len(str(self._each - 1))
        words = f"{number:0{digits}}", file_stem(errand.name_for(seed)), variant.name
        shelf = f"{number // _FILES_IN_A_FOLDER:03}/" * (self._each > _FILES_IN_A_FOLDER)
        return f"{EPISODES}/{shelf}{'-'.join(filter(None, words))}.mcap"
