"""What the flight loop and its recording add to the time that rendering takes.

The expert flies in the synthetic demo town, with a 343 × 257 frame at every step. The baseline
renders the same cameras and does nothing else. The two take turns, and each keeps its best time.
"""

import argparse
import tempfile
import time
from pathlib import Path

from skytwin_hil.flight.flight import Flight
from skytwin_hil.flight.runner import run_episode
from skytwin_hil.policies.expert import Expert
from skytwin_hil.tasks import generate_task
from skytwin_replay.episode.config import FlightSpec
from skytwin_replay.episode.mcap.reader import read_recording
from skytwin_replay.episode.task import Task
from skytwin_replay.episode.task_kinds import TaskKind
from skytwin_scene.load import open_scene
from skytwin_scene.render import renderer_for
from skytwin_scene.scene import Scene

TASKS: tuple[TaskKind, ...] = ("orbit-h", "traversal")
"""One looks down and one ahead."""


def flying_s(scene: Scene, task: Task, path: Path) -> float:
    """From an unopened file to a finished one."""
    flight = Flight(FlightSpec(scene.source, str(task.kind)), path, scene=scene, task=task)
    start_s = time.perf_counter()
    run_episode(flight, Expert())
    return time.perf_counter() - start_s


def rendering_s(scene: Scene, path: Path) -> tuple[float, int]:
    episode, renderer = read_recording(path), renderer_for(scene)
    (mount,) = episode.mounts
    cameras = [mount.camera_at(episode.true.pose_at(frame.t_s)) for frame in episode.frames]
    start_s = time.perf_counter()
    for camera in cameras:
        renderer.render([camera])
    return time.perf_counter() - start_s, len(cameras)


def compare(scene: Scene, kind: TaskKind, rounds: int, folder: Path) -> None:
    task, flights_s, renders_s = generate_task(kind, scene), [], []
    for number in range(rounds):
        path = folder / f"{kind}-{number}.mcap"
        flights_s.append(flying_s(scene, task, path))
        render_s, frames = rendering_s(scene, path)
        renders_s.append(render_s)
    flight_ms, render_ms = (1000 * min(times_s) / frames for times_s in (flights_s, renders_s))
    added = flight_ms / render_ms - 1
    print(
        f"{kind:<10} {frames} steps: rendering {render_ms:.1f} ms a step, "
        f"flying and recording {flight_ms:.1f} ms, {added:+.1%}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=4, help="the first one compiles")
    rounds, scene = parser.parse_args().rounds, open_scene("demo")
    with tempfile.TemporaryDirectory() as folder:
        for kind in TASKS:
            compare(scene, kind, rounds, Path(folder))


if __name__ == "__main__":
    main()
