"""A small scene and tasks in it, for flights that take a moment."""

import numpy as np
import trimesh

from skytwin_core.utils.arrays import vec3
from skytwin_hil.flight.flight import Flight
from skytwin_hil.flight.runner import run_episode
from skytwin_hil.policies.base import Answer
from skytwin_replay.episode.config import ComponentConfig, FlightSpec
from skytwin_replay.episode.mcap.reader import read_recording
from skytwin_replay.episode.task import Goal, Route, Stage, Task
from skytwin_scene.annotations import Landmark
from skytwin_scene.load import open_scene
from skytwin_scene.scene_file import SceneFile

WALL_X_M = 20.0
"""The near face of a wall 12 m high, which runs from y = -10 to 10."""
TINY = ComponentConfig(
    "native", {"cameras": [{"name": "eye", "width": 32, "height": 24, "pitch_deg": -45}]}
)


def write_yard(folder, shift_m=(0.0, 0.0, 0.0), name="yard"):
    """Ground at z = 0, the wall and a hut. It has no splats, so its mesh is what is drawn."""
    boxes = [
        [(-90, -90, -1), (90, 90, 0)],
        [(WALL_X_M, -10, 0), (WALL_X_M + 1, 10, 12)],
        [(-12, 8, 0), (-6, 14, 4)],
    ]
    mesh = trimesh.util.concatenate([trimesh.creation.box(bounds=box) for box in boxes])
    folder.mkdir(parents=True, exist_ok=True)
    mesh.apply_translation(shift_m).export(folder / "mesh.ply")
    hut = Landmark("hut", vec3(np.add((-9, 11, 4), shift_m)))
    barrel = Landmark("barrel", vec3(np.add((6, 3, 1), shift_m)), "container", "blue, and dented")
    file = SceneFile(name=name, mesh="mesh.ply", landmarks=(hut,), objects=(barrel,))
    file.write(folder / "scene.toml")
    return open_scene(folder)


def route_task(positions_m, yaw_rad=0.0, kind="inspection-r"):
    positions_m = np.array(positions_m, dtype=float)
    last = len(positions_m) - 1
    stages = (Stage(0, "path", 0, last, main=True),)
    route = Route(positions_m, np.zeros(last + 1) + yaw_rad, stages)
    return Task(kind, "Follow the way.", route, step_budget=last)


def arc_task(rows=26, shift_m=(0.0, 0.0, 0.0), kind="inspection-r"):
    """A climbing left turn over the yard, whose heading passes through 180 degrees."""
    angle = 0.8 + np.arange(rows) / 15
    positions_m = np.column_stack([15 * np.cos(angle), 15 * np.sin(angle), 20 + angle])
    return route_task(positions_m + shift_m, angle + np.pi / 2, kind)


def wall_task():
    """Along +x at 5 m, from x = 10 to 30, through the wall."""
    return route_task([(x, 0, 5) for x in range(10, 31)], kind="traversal")


def search_task(picture=None, budget=90):
    """From (0, 0, 3), facing +x: six metres on and three to the left."""
    positions_m = [(x, 0, 3) for x in range(7)] + [(6, y, 3) for y in range(1, 4)]
    route = Route(np.array(positions_m, dtype=float), np.zeros(len(positions_m)))
    kind = "image-goal" if picture else "semantic-goal"
    return Task(kind, "Find the barrel.", route, Goal((6, 3, 2), "barrel", picture, 9.0), budget)


class Scripted:
    """A policy made of a function, which keeps what it was shown."""

    def __init__(self, answer):
        self._answer, self.seen = answer, []

    def start(self, observation, flight):
        pass

    def act(self, observation):
        self.seen.append(observation)
        answer = self._answer(observation)
        return answer if isinstance(answer, Answer) else Answer(answer)

    def close(self):
        pass


def playing(actions):
    remaining = iter(actions)
    return Scripted(lambda observation: next(remaining))


def flight_of(scene, task, interface=TINY, path=None, **spec):
    spec = FlightSpec(scene.source, task.kind, interface=interface, **spec)
    return Flight(spec, path, scene=scene, task=task)


def flown(path, scene, task, policy, interface=TINY, **spec):
    run_episode(flight_of(scene, task, interface, path, **spec), policy)
    return read_recording(path)
