"""AerialDojo's summaries: a file for each partition, as its evaluator would have left them.

A summary names neither its map nor its goal type, so the folders do. Tasks that are not the
benchmark's own get a `Task.json` beside their summary.
"""

import json
import re
import shlex
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from skytwin_core.geometry.transforms import Pose
from skytwin_eval.benchmarks.export import LeftOutError, append_line, path_part, policy_and_vehicle
from skytwin_hil.interfaces.aerialdojo_fields import ned_pose
from skytwin_replay.analysis.metrics.search import approach_of, has_stopped
from skytwin_replay.analysis.result import Result
from skytwin_replay.episode.conventions.aerialdojo import BUDGETS, swap_ned
from skytwin_replay.episode.episode import Episode, SearchOutcome
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.episode.task import Goal
from skytwin_replay.readers.aerialdojo.dataset import GOAL_FOLDERS, TASK_FILE
from skytwin_replay.runs.run import Run

_GOAL_FOLDERS: dict[str | None, str] = {kind: folder for folder, kind in GOAL_FOLDERS.items()}
_SETTINGS: dict[int | None, str] = {budget: setting for setting, budget in BUDGETS.items()}
_BENCHMARK_KEY = re.compile(r"aerialdojo/[^/]+/(?P<partition>[^/]+)/(?P<id>.*)", re.DOTALL)


class AerialDojoWriter:
    """Writes searches as the summaries of AerialDojo's evaluator."""

    takes_searches = True

    def __init__(self, folder: Path, run: Run) -> None:
        self._folder, self._radius_m = folder, run.rules.goal_radius_m
        self._flights: dict[tuple[Path, str], Counter[str]] = defaultdict(Counter)
        self._positions: dict[Path, dict[str, int]] = {}
        """The index of each task in its task file, by partition and id."""
        self._task_files: set[Path] = set()
        self._needs_dataset = False

    def add(self, episode: Episode, result: Result) -> None:
        """Append a search to its summary, and its task to `Task.json` if the benchmark lacks it."""
        outcome = _outcome(episode, result, self._radius_m)
        known = _BENCHMARK_KEY.fullmatch(result.key)
        partition, task_id = known.groups() if known else (_partition(episode), result.key)
        goal_type = _GOAL_FOLDERS.get(result.task, "unknown_goal")
        folder = self._folder / goal_type / path_part(partition)
        positions = self._positions.setdefault(folder, {})
        if task_id not in positions:
            if not known:
                self._add_task(folder, episode, task_id, len(positions))
            # The benchmark's ids count from 0 in each of its files.
            positions[task_id] = (
                int(task_id) if known and re.fullmatch(r"\d{1,9}", task_id) else len(positions)
            )
        self._needs_dataset |= bool(known)
        policy = policy_and_vehicle(episode)
        line = {"episode_index": positions[task_id], "task_id": task_id, "policy": policy} | outcome
        append_line(self._summary_file(folder, policy, task_id), json.dumps(line))

    def finish(self, final: Path) -> tuple[list[str], list[str]]:
        """Close the task files. Return no warnings, and the command that scores the export."""
        for path in self._task_files:
            append_line(path, "]")
        tasks = " --tasks /path/to/AerialDojo-200K" if self._needs_dataset else ""
        is_usual = self._radius_m == ScoringConfig().goal_radius_m
        radius = "" if is_usual else f" --radius {self._radius_m:g}"
        return [], [f"skytwin score {shlex.quote(str(final))}{tasks}{radius} --table aerialdojo"]

    def _summary_file(self, folder: Path, policy: str, task_id: str) -> Path:
        """Return the file for a flight. A summary holds a task once, so repeats get new files."""
        name = path_part(policy).lower()
        self._flights[folder, name][task_id] += 1
        flight = self._flights[folder, name][task_id]
        return folder / (f"{name}.jsonl" if flight == 1 else f"{name}.{flight}.jsonl")

    def _add_task(self, folder: Path, episode: Episode, task_id: str, position: int) -> None:
        start, goal = _ends(episode)
        row = _task_row(episode, task_id, start, goal)
        if goal.picture:
            row["image"] = f"Images/{position}.png"
            (folder / "Images").mkdir(parents=True, exist_ok=True)
            (folder / row["image"]).write_bytes(goal.picture)
        path = folder / TASK_FILE
        append_line(path, ("," if path in self._task_files else "[") + json.dumps(row))
        self._task_files.add(path)


def _outcome(episode: Episode, result: Result, radius_m: float) -> dict[str, Any]:
    """Return a summary line's keys from `steps` on, in the evaluator's order."""
    _require_verdict(result, radius_m)
    steps, final_m, travelled_m = _travel(episode, result)
    collision = bool(result.metrics.get("collision"))
    stopped = result.started and has_stopped(episode) and not collision
    # The evaluator knows no other ending. As `max_steps`, a crashed policy counts as a failure.
    reason = "collision" if collision else "stop" if stopped else "max_steps"
    return {
        "steps": steps,
        "success": bool(result.success),
        "collision": collision,
        "within_success_radius": final_m <= radius_m,
        "oracle_success": bool(result.metrics.get("oracle_success")),
        "terminated": reason != "max_steps",
        "truncated": reason == "max_steps",
        "termination_reason": reason,
        "stopped_by_policy": stopped,
        "distance_to_goal_m": final_m,
        "move_distance_m": travelled_m,
        "total_reward": float(bool(result.success)),
    }


def _require_verdict(result: Result, radius_m: float) -> None:
    """Raise LeftOutError if a part of the verdict is unknown, which a summary cannot say."""
    if not result.started:
        if result.success is None:
            raise LeftOutError("it is a dry run.")
    elif result.metrics.get("dts_m") is None:
        raise LeftOutError("its goal is not known.")
    elif result.metrics.get("collision") is None:
        raise LeftOutError(f"collisions were not checked. {result.why_unchecked}")
    elif result.metrics.get("oracle_success") is None:
        raise LeftOutError(f"whether it came within {radius_m:g} m is not known. Check --radius.")


def _travel(episode: Episode, result: Result) -> tuple[int, float, float]:
    """Return the number of steps, the final distance to the goal, and the distance flown."""
    approach = approach_of(episode) if result.started else None
    if approach is None:
        start, goal = _ends(episode)
        return 0, float(np.linalg.norm(start.position_m - goal.position_m)), 0.0
    if isinstance(episode.reported, SearchOutcome):
        steps = episode.reported.steps
    else:
        steps = 0 if episode.step_t_s is None else max(len(episode.step_t_s) - 1, 0)
    return steps, approach.final_m, approach.travelled_m


def _ends(episode: Episode) -> tuple[Pose, Goal]:
    """Return the start and the goal of a search."""
    route, flown, goal = episode.task.route, episode.flown, episode.task.goal
    if goal is not None and route is not None:
        return route.pose(0), goal
    if goal is not None and flown is not None:
        return flown.pose_at(float(flown.t_s[0])), goal
    raise LeftOutError("its start or its goal is not known.")


def _partition(episode: Episode) -> str:
    """Return the name of a partition in the benchmark's style, such as `demo_S_Test`."""
    letter = _SETTINGS.get(episode.task.step_budget, "x")[0].upper()
    use = "Train" if episode.task.split == "train" else "Test"
    return f"{path_part(episode.scene or 'unknown')[:40]}_{letter}_{use}"


def _task_row(episode: Episode, task_id: str, start: Pose, goal: Goal) -> dict[str, Any]:
    numbers = ned_pose(start)
    return {
        "episode_id": task_id,
        "map_name": episode.scene or "unknown",
        "goal_true_name": goal.name,
        "start_pose": {"start_position": numbers[:3], "start_quaternion_xyzw": numbers[3:]},
        "goal_pose": {"goal_position": swap_ned(np.array(goal.position_m)).tolist()},
        "description": episode.task.instruction,
        "task": _SETTINGS.get(episode.task.step_budget),
        "used-in-train": int(episode.task.split == "train"),
        "info": {"geodesic_distance": goal.shortest_path_m},
    }
