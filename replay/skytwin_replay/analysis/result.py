"""An episode's summary: all that a list, a table or a comparison needs, without its tracks."""

import hashlib
from dataclasses import dataclass

import numpy as np

from skytwin_replay.analysis.analyse import Analysis
from skytwin_replay.analysis.diagnosis.not_started import has_started
from skytwin_replay.analysis.logs.program import sim_outcome
from skytwin_replay.analysis.metrics import Scores
from skytwin_replay.analysis.metrics.built_in import AVG_TCR
from skytwin_replay.analysis.metrics.pace import Pace, pace_of
from skytwin_replay.analysis.metrics.search import approach_of
from skytwin_replay.analysis.metrics.step_length import step_ratio
from skytwin_replay.analysis.run_out.outcome import Outcome
from skytwin_replay.analysis.verdict import Diagnosis, StageResult
from skytwin_replay.episode.episode import Ending, Episode
from skytwin_replay.episode.sim import SimOutcome
from skytwin_replay.episode.task_kinds import TaskKind


@dataclass(frozen=True, slots=True)
class Result:
    """One entry of `episodes` in the JSON that `score` writes."""

    path: str
    name: str
    task: TaskKind | None
    scene: str | None
    split: str | None
    instruction: str
    key: str
    """The same for every flight of the same task, in any run."""
    success: bool | None
    metrics: Scores
    official: Scores | None
    diagnosis: Diagnosis | None
    stages: tuple[StageResult, ...]
    notes: tuple[str, ...]
    duration_s: float | None = None
    """Of the scored part."""
    is_search: bool = False
    is_reference: bool = False
    vehicle: str | None = None
    """Its kind, where SkyTwin flew it."""
    ending: Ending | None = None
    started: bool = True
    """False where no policy got to fly: a dry run, or a flight that ended before step 0."""
    link_faults: bool = False
    """Its link was spoilt on purpose, so losing it is a result and no fault of the set-up."""
    step_budget: int | None = None
    nearest_m: float | None = None
    """To a search's goal, at any step. An evaluator's output is too coarse to give it."""
    target: str | None = None
    """The name of the place that the task is about, where the scene or the goal gives one."""
    step_ratio: float | None = None
    """The policy's usual step over the reference's, where a row of the reference is one step."""
    stage_rows: tuple[int, ...] = ()
    """How many rows of the reference each stage has."""
    why_unchecked: str | None = None
    """A sentence that says why `metrics["collision"]` is None."""
    policy: str | None = None
    """A suite's name for it, or else what `--policy` was given. None unless SkyTwin flew it."""
    variant: str | None = None
    """Its name in a suite that has several."""
    pace: Pace | None = None
    """Its pacing, speeds and latency, where SkyTwin flew it on a vehicle with a clock."""
    run_out: Outcome | None = None
    """How the aircraft ended up after its ending, where that is known."""
    sim: SimOutcome | None = None
    """The program's exit status and the pace that was reached, where `skytwin sim` flew it."""

    @property
    def is_scored(self) -> bool:
        """Whether it was scored against a route or a goal."""
        return self.is_search or AVG_TCR.name in self.metrics

    @property
    def scores(self) -> Scores:
        """Its metrics, with `success` first."""
        return {"success": self.success, **self.metrics}

    @staticmethod
    def of(episode: Episode, name: str, analysis: Analysis) -> "Result":
        """Return the result of an analysed episode, under the name that its run gives it."""
        started = has_started(episode)
        flown = episode.flown if started else None
        stages = episode.task.route.stages if episode.task.route and analysis.progress else ()
        run_out = analysis.flight.run_out if analysis.flight else None
        return Result(
            path=str(episode.path),
            name=name,
            task=episode.task.kind,
            scene=episode.scene,
            split=episode.task.split,
            instruction=episode.task.instruction,
            key=episode.task.key or content_key(episode),
            duration_s=None if flown is None else float(flown.t_s[-1] - flown.t_s[0]),
            success=analysis.success,
            metrics=analysis.metrics,
            official=analysis.official,
            diagnosis=analysis.diagnosis,
            stages=analysis.progress.stages if analysis.progress else (),
            notes=analysis.notes,
            is_search=episode.task.is_search,
            is_reference=episode.is_reference,
            vehicle=episode.metadata.vehicle_kind,
            ending=episode.ending,
            started=started,
            step_budget=episode.task.step_budget,
            nearest_m=_nearest_m(episode) if started else None,
            target=analysis.target or (episode.task.goal and episode.task.goal.name) or None,
            link_faults=episode.metadata.has_link_faults,
            step_ratio=step_ratio(episode) if analysis.progress else None,
            stage_rows=tuple(stage.last - stage.first + 1 for stage in stages),
            why_unchecked=analysis.why_unchecked,
            policy=episode.metadata.policy_name,
            variant=episode.metadata.flown.variant or None,
            pace=pace_of(episode) if started and not episode.metadata.sim else None,
            sim=sim_outcome(episode),
            run_out=run_out.outcome if run_out else None,
        )


def _nearest_m(episode: Episode) -> float | None:
    approach = approach_of(episode) if episode.reported is None else None
    return min(approach.final_m, float(approach.distances_m.min())) if approach else None


def content_key(episode: Episode) -> str:
    """Return a key for a task that no benchmark names: a digest of its scene, goal and route."""
    task = episode.task
    goal = task.goal and (task.goal.position_m, task.goal.picture is None)
    digest = hashlib.sha256(repr((episode.scene, task.instruction, goal)).encode())
    if task.route is not None:
        # The benchmarks store float32.
        digest.update(np.ascontiguousarray(task.route.positions_m, dtype=np.float32).tobytes())
    return digest.hexdigest()[:16]
