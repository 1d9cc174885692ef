"""The table of the expert's flights on a real PX4, from the episodes that its tests leave.

pytest -m slow tests/hil/vehicles/px4/test_real_px4.py -k "expert and stream" --basetemp DIR
python -m benchmarks.px4_tasks DIR
"""

import argparse
from pathlib import Path

from skytwin_replay.analysis.time_series import traces
from skytwin_replay.episode.scene_resolver import SceneResolver
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.episode.task_kinds import BUILT_IN_TASKS
from skytwin_replay.readers.base import LoadOptions
from skytwin_replay.runs.run import load_run


def cells(path: Path, scenes: SceneResolver) -> list[str]:
    run = load_run([path], LoadOptions(scenes, rules=ScoringConfig()), quiet=True)
    replay, (result,) = run.replay(0), run.results
    error = traces(replay.episode, replay.analysis, run.rules).get("error")
    tcr = result.metrics.get("avg_tcr")
    return [
        ("passed" if result.success else "FAILED") if tcr is None else f"{tcr:.3f}",
        "–" if tcr is None else f"{error.values.max():.1f} m",
        f"{result.duration_s:.0f} s",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder, scenes = parser.parse_args().folder, SceneResolver("demo")
    for kind in BUILT_IN_TASKS:
        path = next(folder.glob(f"*/{kind}-stream.mcap"))
        print("|", " | ".join([f"`{kind}`", *cells(path, scenes)]), "|")


if __name__ == "__main__":
    main()
