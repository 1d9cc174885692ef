"""A yard of boxes, and searches flown in it from AerialDojo's actions written as letters."""

import math
from pathlib import Path

import numpy as np
import trimesh

from skytwin_replay.analysis.analyse import analyse
from skytwin_replay.analysis.places import Places
from skytwin_replay.episode.conventions.aerialdojo import MOUNTS
from skytwin_replay.episode.episode import Episode
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.episode.task import Goal, Task
from skytwin_replay.episode.trajectory import Trajectory
from skytwin_scene.annotations import Landmark
from skytwin_scene.mesh.collision import Mesh

GROUND = [(-400, -400, -1), (400, 400, 0)]
CART = [(19.1, -0.9, 0), (20.9, 0.9, 2)]
SHED = [(-0.9, 19.1, 0), (0.9, 20.9, 2)]
ANCHOR_M = (19.0, 0.0, 3.0)
"""The goal is the cart. A flight begins 3 m above the origin, and faces it."""
PLACES = Places(objects=(Landmark("cart", (20, 0, 2)), Landmark("shed", (0, 20, 2))))
FRONT = MOUNTS[:1]

_MOVES = {"F": (1, 0, 0), "B": (-1, 0, 0), "L": (0, 1, 0), "R": (0, -1, 0)}
_MOVES |= {"U": (0, 0, 1), "D": (0, 0, -1)}


def mesh_of(*boxes):
    """Box number `i` has the faces from `12 * i` to `12 * i + 11`."""
    mesh = trimesh.util.concatenate([trimesh.creation.box(bounds=box) for box in boxes])
    return Mesh(np.array(mesh.vertices), np.array(mesh.faces))


YARD = mesh_of(CART, SHED, GROUND)


def track_of(letters, start_m=(0, 0, 3), yaw_deg=0):
    """`<` and `>` turn by 15°, `_` waits, and the other letters move by 1 m."""
    positions_m, yaws_rad = [np.array(start_m, dtype=float)], [math.radians(yaw_deg)]
    for letter in letters:
        forward, left, up = _MOVES.get(letter, (0, 0, 0))
        cos, sin = math.cos(yaws_rad[-1]), math.sin(yaws_rad[-1])
        move_m = np.array([forward * cos - left * sin, forward * sin + left * cos, up])
        positions_m.append(positions_m[-1] + move_m)
        yaws_rad.append(yaws_rad[-1] + math.radians({"<": 15, ">": -15}.get(letter, 0)))
    return Trajectory.level(
        np.arange(len(yaws_rad)) * 0.2, np.array(positions_m), np.array(yaws_rad)
    )


def search(letters, ending="stop", mounts=FRONT, **start):
    track = track_of(letters, **start)
    task = Task("semantic-goal", goal=Goal(ANCHOR_M, "cart"))
    return Episode(Path(), task, true=track, step_t_s=track.t_s, ending=ending, mounts=mounts)


def diagnosed(episode, mesh=YARD, places=PLACES):
    return analyse(episode, mesh, ScoringConfig(), places).diagnosis


def found(diagnosis):
    """Return the step of each finding by its kind, without the near misses."""
    return {f.kind: f.step for f in diagnosis.findings if f.kind != "near_miss"}
