"""How far along its route a flight got, stage by stage."""

from dataclasses import dataclass

import numpy as np

from skytwin_replay.rules import Rules
from skytwin_replay.task import Route, Stage
from skytwin_replay.track import Track
from skytwin_replay.verdict import StageResult
from skytwin_scene.arrays import Floats


@dataclass(frozen=True, eq=False)
class Progress:
    stages: tuple[StageResult, ...]
    all_passed: bool
    ntp: float | None
    shares: dict[float, float]
    route_rows: Floats


def stage_progress(route: Route, flown: Track, rules: Rules) -> Progress:
    rows, gaps_m, row = np.zeros(len(flown)), np.zeros(len(flown)), 0
    for i, position_m in enumerate(flown.positions_m):
        ahead = route.positions_m[row : np.searchsorted(route.along_m, route.along_m[row] + 8) + 1]
        distances_m = np.linalg.norm(ahead - position_m, axis=1)
        row += int(np.argmin(distances_m))
        rows[i], gaps_m[i] = row, distances_m.min()

    def reached_m(within_m: float) -> float:
        inside = np.logical_and.accumulate(gaps_m <= within_m)
        return float(route.along_m[int(rows[inside].max(initial=0))])

    def judge(stage: Stage) -> StageResult:
        t_s = flown.t_s[(rows >= stage.first) & (rows <= stage.last)]
        span_s = (float(t_s[0]), float(t_s[-1])) if len(t_s) else None
        if reached_m(rules.tolerance_m) + rules.tolerance_m >= route.along_m[stage.last]:
            return StageResult(stage.id, stage.name, "passed", span_s, "Followed to its end.")
        status = "failed" if span_s else "not_reached"
        return StageResult(stage.id, stage.name, status, span_s, "Did not reach its end.")

    stages = tuple(judge(stage) for stage in route.stages)
    ntp = sum(s.status == "passed" for s in stages) / len(stages) if stages else None
    shares = {m: reached_m(m) / max(route.length_m, 1e-9) for m in (5.0, 10.0)}
    passed = reached_m(rules.tolerance_m) + rules.tolerance_m >= route.length_m
    return Progress(stages, passed, ntp, shares, rows)
