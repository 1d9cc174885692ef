"""What a worker is sent for one episode. It answers with a row of the run's index."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from skytwin_core.utils.redaction import redacted
from skytwin_eval.suites.resume.fingerprint import PinnedFiles
from skytwin_eval.suites.suite_file import Ulogs
from skytwin_hil.policies.registry import POLICIES
from skytwin_replay.analysis.result import Result
from skytwin_replay.episode.autopilot_logs import logs_beside
from skytwin_replay.episode.config import ComponentConfig, FlightSpec
from skytwin_replay.readers.index.file import IndexRow, Status
from skytwin_scene.render import Renderer
from skytwin_scene.scene import Scene

SceneWork = Callable[[Scene, Renderer | None, Callable[[], None]], None]
"""Work that needs no flight. It calls its last argument often, which raises if it should stop."""


@dataclass(frozen=True)
class JobSettings:
    """What all the jobs of a run share."""

    out: Path
    cwd: Path
    code: str
    """The digest of SkyTwin's code, which every worker must match, as it must the plugins."""
    plugins: dict[str, str]
    ulogs: Ulogs
    timeout_s: float


@dataclass(frozen=True)
class Job:
    """One episode for a worker to fly."""

    settings: JobSettings
    variant: str
    number: int
    file: str
    """The episode's file, relative to the variant's folder."""
    spec: FlightSpec
    task_digest: str
    scene_digest: str
    policy_pin: PinnedFiles
    vehicle_pin: PinnedFiles
    is_timing: bool = False
    """If so, it only times the policy's first answers, and records nothing."""
    work: SceneWork | None = None
    """What it does in the spec's scene in place of a flight, such as rendering a demonstration."""

    @property
    def path(self) -> Path:
        return self.settings.out / self.variant / self.file

    @property
    def users_policy(self) -> ComponentConfig | None:
        """Its policy, if that runs the user's own code."""
        policy = self.spec.policy
        is_users = policy.kind in ("python", "torch") or POLICIES.plugin_of(policy.kind)
        return policy if is_users else None

    def delete_autopilot_log(self) -> None:
        for path in logs_beside(self.path):
            path.unlink()

    def clear_files(self) -> None:
        """Delete what an earlier try at this episode has left."""
        self.path.unlink(missing_ok=True)
        self.delete_autopilot_log()

    def flown(self, result: Result, wall_s: float) -> "JobOutcome":
        """Return the outcome of this job when it has a result."""
        facts = wall_s, self.path.stat().st_size, None, result
        return JobOutcome(
            self.variant, IndexRow(self.number, self.file, self.spec.seed, "flown", *facts)
        )

    def timed(self, latency_s: float, wall_s: float) -> "JobOutcome":
        """Return the outcome of a job that timed its policy."""
        return replace(self.worked(wall_s), latency_s=latency_s)

    def worked(self, wall_s: float) -> "JobOutcome":
        """Return the outcome of a job whose `work` is done."""
        row = IndexRow(self.number, self.file, self.spec.seed, "flown", wall_s)
        return JobOutcome(self.variant, row)

    def broken(self, status: Status, reason: str, wall_s: float = 0.0) -> "JobOutcome":
        """Return the outcome of this job when it crashed, hung or was refused."""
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
    """A worker's answer to a job."""

    variant: str
    row: IndexRow
    files: tuple[FileUse, ...] = ()
    """The policy's uses of files that its worker has not reported before."""
    latency_s: float | None = None
    """What a job that times its policy has measured."""
