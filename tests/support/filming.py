"""Episodes made in memory, and small films of them."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from skytwin_core.geometry.camera import Camera, Intrinsics
from skytwin_replay.analysis.result import Result
from skytwin_replay.episode.episode import Episode
from skytwin_replay.episode.scene_resolver import SceneResolver
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.episode.task import Task
from skytwin_replay.episode.trajectory import Trajectory
from skytwin_replay.readers.base import LoadOptions, Source
from skytwin_replay.runs.run import Run
from skytwin_scene.load import open_scene
from skytwin_scene.render.triangles import projected
from skytwin_scene.scene_file import SceneFile
from skytwin_scene.splats.formats.ply import write_ply
from skytwin_viewer.model.camera.views import FOV_RAD
from skytwin_viewer.model.entries import Entry
from skytwin_viewer.model.episode.view import EpisodeView
from skytwin_viewer.video import Film
from skytwin_viewer.video.quality import DRAFT
from tests.support.scenes.splat_samples import splats_at
from tests.support.scenes.yard import WALL_X_M, write_yard

TINY = replace(DRAFT, scale=1 / 4)
GRASS, BRICK = (0.1, 0.6, 0.1), (0.1, 0.2, 0.7)


def write_splat_yard(folder, mesh=True):
    """The yard's ground in green splats, and its wall in blue ones."""
    write_yard(folder)
    ground = np.mgrid[-40:70, -50:50, 0:1].reshape(3, -1).T
    wall = np.mgrid[0:1, -10:10.1:0.5, 0:12.1:0.5].reshape(3, -1).T + np.array([WALL_X_M, 0, 0])
    rgb = [GRASS] * len(ground) + [BRICK] * len(wall)
    sigmas_m = [(0.8, 0.8, 0.05)] * len(ground) + [(0.05, 0.4, 0.4)] * len(wall)
    write_ply(folder / "splats.ply", splats_at(np.vstack([ground, wall]), sigmas_m, rgb, 0.99))
    file = SceneFile(name="yard", splats="splats.ply", mesh="mesh.ply" if mesh else None)
    file.write(folder / "scene.toml")
    return open_scene(folder)


def flight(positions_m, task=None, step_s=0.2, **fields):
    """With no task it is a flight log, which has no steps either."""
    t_s = step_s * np.arange(len(positions_m))
    track = Trajectory.level(t_s, np.array(positions_m, float), 0 * t_s)
    return Episode(Path("flight"), task or Task(), true=track, step_t_s=task and t_s, **fields)


def run_of(*episodes, scene=None, name="run"):
    sources = [Source(Path(name), str(n), (), lambda e=e: e) for n, e in enumerate(episodes)]
    run = Run(
        (Path(name),),
        (),
        tuple(sources),
        (),
        LoadOptions(SceneResolver(scene), rules=ScoringConfig()),
    )
    results = [Result.of(e, str(n), run.replay(n).analysis) for n, e in enumerate(episodes)]
    return replace(run, results=tuple(results))


def view_of(episode, scene=None, name="run"):
    return EpisodeView.of(Entry(name, "", run_of(episode, scene=scene, name=name), 0))


def film_of(*episodes, scene=None, motion="chase", quality=TINY):
    flights = [view_of(episode, scene, f"run {n}") for n, episode in enumerate(episodes)]
    return Film(flights, motion, quality)


def pixel_of(point_m, camera):
    """Row and column."""
    x, y, depth_m = projected(np.array(point_m, float), camera)
    return int(y / depth_m), int(x / depth_m)


def shares_across(point_m, camera_view, aspect):
    """Return where a point is in a view: from 0 to 1 to the right, and downwards."""
    width, focal = round(1000 * aspect), 500 / math.tan(FOV_RAD / 2)
    lens = Intrinsics(width, 1000, focal, focal, width / 2, 500)
    row, column = pixel_of(
        point_m, Camera.looking_at(lens, camera_view.eye_m, camera_view.target_m)
    )
    return column / width, row / 1000


def count_near(image, rgb, within=40):
    return int((np.abs(np.asarray(image, int) - rgb).max(axis=-1) < within).sum())
