"""A policy that lands on named places, into which a test plants one defect, and flights for it."""

import math
import re

import numpy as np
import trimesh

import skytwin
from skytwin_scene.annotations import Landmark
from skytwin_scene.scene_file import SceneFile

PLACES = {"hut": (-40, 30, 4), "mast": (45, 35, 9), "well": (30, -45, 2), "kiln": (-35, -40, 6)}
TINY = {"kind": "native", "cameras": [{"name": "eye", "width": 16, "height": 12, "pitch_deg": -60}]}
TURN_RAD = math.radians(5)


def write_field(folder):
    """Ground at z = 0, with a box for each place. Its mesh is what is drawn."""
    boxes = [[(-150, -150, -1), (150, 150, 0)]]
    boxes += [[(x - 6, y - 6, 0), (x + 6, y + 6, z)] for x, y, z in PLACES.values()]
    folder.mkdir(parents=True)
    mesh = trimesh.util.concatenate([trimesh.creation.box(bounds=box) for box in boxes])
    mesh.export(folder / "mesh.ply")
    landmarks = tuple(Landmark(name, top_m) for name, top_m in PLACES.items())
    SceneFile(name="field", mesh="mesh.ply", landmarks=landmarks).write(folder / "scene.toml")
    return folder


def fly_landings(scene, out, policy="expert", interface=TINY):
    for seed, target in enumerate(PLACES):
        skytwin.fly(
            scene, "landing", policy, out=out, interface=interface, seed=seed, target=target
        )
    return out


def wrapped(angle_rad):
    return (angle_rad + math.pi) % math.tau - math.pi


def landing_step(position_m, yaw_rad, goal_m, may_descend=True):
    """The next move and turn: face the goal, fly over it, and come down."""
    way_m = np.subtract(goal_m, position_m)
    level_m = math.hypot(*way_m[:2])
    if level_m < 1.5 and may_descend:
        return way_m / max(np.linalg.norm(way_m), 1.0), 0.0
    turn_rad = wrapped(math.atan2(way_m[1], way_m[0]) - yaw_rad) if level_m > 1.5 else 0.0
    move_m = np.append(way_m[:2], 0) / max(level_m, 1.0) * (abs(turn_rad) < 2 * TURN_RAD)
    return move_m, float(np.clip(turn_rad, -TURN_RAD, TURN_RAD))


def goal_of(instruction, hears=lambda name: name):
    name = hears(next(name for name in PLACES if name in instruction))
    return (*PLACES[name][:2], float(re.search(r"(\d+) m", instruction)[1]))


class Lander:
    """Sound as it is made. Each keyword plants a defect, or a trait that is none."""

    def __init__(
        self,
        move=lambda move_m, yaw_rad: move_m,
        turn=1.0,
        hears=lambda name: name,
        sight=0.2,
        noise_m=0.0,
        rng=None,
        may_descend=True,
    ):
        self.move, self.turn, self.hears, self.sight = move, turn, hears, sight
        self.noise_m, self.rng, self.may_descend = noise_m, rng, may_descend

    def act(self, seen):
        move_m, turn_rad = self.step(seen, goal_of(seen.instruction, self.hears))
        # It shies from what is in the top left quarter of its picture.
        shade = seen.images["eye"][:6, :8].mean() / 255 - 0.5 if self.sight else 0.0
        noise_m = (self.rng or np.random).normal(0, self.noise_m, 3)
        move_m = self.move(move_m, seen.yaw_rad) + noise_m + (0, 0, self.sight * shade)
        return skytwin.Velocity(move_m / 0.2, self.turn * turn_rad / 0.2)

    def step(self, seen, goal_m):
        return landing_step(seen.position_m, seen.yaw_rad, goal_m, self.may_descend)


class Remembering(Lander):
    """It reads its goal and its pose only once, and then keeps count of its own moves."""

    def reset(self):
        self.kept = None

    def step(self, seen, goal_m):
        self.kept = self.kept or (seen.position_m, seen.yaw_rad, goal_m)
        position_m, yaw_rad, goal_m = self.kept
        move_m, turn_rad = landing_step(position_m, yaw_rad, goal_m, self.may_descend)
        self.kept = position_m + move_m, yaw_rad + turn_rad, goal_m
        return move_m, turn_rad


def chunk(observation, offset_m, scale=1.0, turn=1.0):
    """Ten steps in HUGE-Bench's terms, in which the angle is a bearing."""
    *state_m, bearing_rad = observation["observation/state"].astype(float)
    position_m, yaw_rad = np.subtract(state_m, offset_m), math.pi / 2 - bearing_rad
    shade, rows = observation["observation/image"].mean() / 255, []
    for _ in range(10):
        move_m, turn_rad = landing_step(position_m, yaw_rad, goal_of(observation["prompt"]))
        position_m, yaw_rad = position_m + move_m, yaw_rad + turn_rad
        rows.append([*(scale * move_m + (0, 0, 0.1 * shade)), -turn * turn_rad])
    return np.array(rows)
