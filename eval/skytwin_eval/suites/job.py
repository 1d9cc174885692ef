"""What a worker is sent for one episode. It answers with a row of the run's index."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from skytwin_core.utils.redaction import redacted
from skytwin_eval.suites.resume.fingerprint import PinnedFiles
from skytwin_eval.suites.suite_file import Ulogs
from skytwin_hil.policies.registry import POLICIES
from skytwin_replay.analysis.result import Result
from skytwin_replay.episode.config import ComponentConfig, FlightSpec
from skytwin_replay.readers.index.file import IndexRow, Status


@dataclass(frozen=True)
class JobSettings:
    """What all the jobs of a run share."""

    out: Path
    cwd: Path
    code: str
    plugins: dict[str, str]
    ulogs: Ulogs
    timeout_s: float


@dataclass(frozen=True)
class Job:
    settings: JobSettings
    variant: str
    number: int
    file: str
    """From the variant's folder."""
    spec: FlightSpec
    task_digest: str
    scene_digest: str
    policy_pin: PinnedFiles
    vehicle_pin: PinnedFiles

    @property
    def path(self) -> Path:
        return self.settings.out / self.variant / self.file

    @property
    def users_policy(self) -> ComponentConfig | None:
        """Its policy, if that runs the user's own code."""
        policy = self.spec.policy
        is_users = policy.kind in ("python", "torch") or POLICIES.plugin_of(policy.kind)
        return policy if is_users else None

    @property
    def ulog(self) -> Path:
        return self.path.with_suffix(".ulg")

    def clear_files(self) -> None:
        self.path.unlink(missing_ok=True)
        self.ulog.unlink(missing_ok=True)

    def flown(self, result: Result, wall_s: float) -> "JobOutcome":
        facts = wall_s, self.path.stat().st_size, None, result
        return JobOutcome(
            self.variant, IndexRow(self.number, self.file, self.spec.seed, "flown", *facts)
        )

    def broken(self, status: Status, reason: str, wall_s: float = 0.0) -> "JobOutcome":
        row = IndexRow(
            self.number, self.file, self.spec.seed, status, wall_s, reason=redacted(reason)
        )
        return JobOutcome(self.variant, row)


class FileUse(NamedTuple):
    """A module that a policy imported, a file that it read or wrote, or a folder that it listed."""

    path: Path
    digest: str | None
    """None if it wrote the file."""
    from_cwd: str | None = None
    """The path as the policy gave it, if that starts at the working folder."""
    is_new: bool = False
    """It was made after the policy began to load: by its C code, or by a program that it runs."""
    module: str | None = None


@dataclass(frozen=True)
class JobOutcome:
    variant: str
    row: IndexRow
    files: tuple[FileUse, ...] = ()
    """Those that its worker has not told of before."""
