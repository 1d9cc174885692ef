"""How much background shows through the ground of a survey scene, in the viewer, in Chromium.

Each view is photographed over a black page and over a white one. Their difference is the share of
each pixel that the splats leave open. Where the ground is comes from geometry, not the picture.
"""

import argparse
import io
import math
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import PIL.Image
import viser
from playwright.sync_api import Browser, Page

from benchmarks.survey import HILL_M, half_side_m, survey_file
from skytwin_core.geometry.camera import Camera, Intrinsics
from skytwin_core.utils.arrays import Bools, Floats, Image
from skytwin_replay.episode.mcap.recorder import Recorder
from skytwin_replay.episode.mcap.schema import EpisodeHeader, StoredTask
from skytwin_replay.episode.scene_resolver import SceneResolver
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.episode.task import Route, Stage, Task
from skytwin_replay.readers.base import LoadOptions
from skytwin_replay.runs.run import load_run
from skytwin_viewer.app.options import Options
from skytwin_viewer.app.server import Viewer
from skytwin_viewer.model.camera.views import FOV_RAD
from skytwin_viewer.model.catalog import Catalog
from tests.support.browser import launched, visit

DISTANCES_M = (20, 65, 200, 650, 2000)
ELEVATION_RAD, BEARING_RAD = math.radians(30), math.radians(-120)
OPEN_FROM = 0.1
"""A pixel counts as background if this share of it is."""
MOST_BACKGROUND = 0.01

_PATIENCE_S = 900
_ONLY_THE_CANVAS = "#view > :not(#root) { visibility: hidden }"
_COUNT_SPLATS = """() => {
  const gl = WebGL2RenderingContext.prototype, draw = gl.drawElementsInstanced;
  gl.drawElementsInstanced = function (...given) {
    if (given[1] === 6 && given[2] === this.UNSIGNED_INT) window.splatsDrawn = given[4];
    draw.apply(this, given);
  };
}"""


@dataclass(frozen=True, eq=False)
class Shot:
    picture: Image
    splat_count: int
    """In the browser's own draw call."""
    open_shares: Floats
    """For each pixel of ground."""

    @property
    def background(self) -> float:
        return float(np.mean(self.open_shares >= OPEN_FROM))


def flight_catalog(scene: Path, folder: Path) -> Catalog:
    """One level flight of 100 m, over the origin."""
    positions_m = np.linspace([-50, 0, 40], [50, 0, 40], 101)
    route = Route(positions_m, np.zeros(101), (Stage.of("traversal", 1, 0, 100),))
    task = Task("traversal", "Cross the survey.", route, step_budget=100)
    recorder = Recorder(folder / "crossing.mcap", EpisodeHeader(StoredTask.of(task)))
    for step in range(len(route)):
        recorder.pose("true", step / 5, route.pose(step))
        recorder.step(step / 5, step)
    recorder.end(20, "stop")
    recorder.close()
    return Catalog(
        [
            load_run(
                [folder / "crossing.mcap"], LoadOptions(SceneResolver(scene), rules=ScoringConfig())
            )
        ]
    )


@contextmanager
def viewing(
    browser: Browser, catalog: Catalog, budget: int, size: tuple[int, int] = (1600, 900)
) -> Iterator[tuple[Page, viser.CameraHandle]]:
    with Viewer(catalog, Options(port=0, splat_budget=budget, render="browser")) as viewer:
        page = visit(browser, viewer.url, *size)
        page.set_default_timeout(1000 * _PATIENCE_S)
        page.evaluate(_COUNT_SPLATS)
        for layer in ("route", "flown", "labels"):
            page.locator(f"#layers [value={layer}]").dispatch_event("click")
        page.add_style_tag(content=_ONLY_THE_CANVAS)
        page.wait_for_function("document.getElementById('status').textContent.includes('shown')")
        [client] = viewer._viser.get_clients().values()
        yield page, client.camera
        page.close()


def shoot(page: Page, camera: viser.CameraHandle, distance_m: float, half_m: float) -> Shot:
    """Look at the origin, and wait until the picture has stopped changing."""
    level_m = distance_m * math.cos(ELEVATION_RAD)
    eye_m = level_m * np.array([np.cos(BEARING_RAD), np.sin(BEARING_RAD), np.tan(ELEVATION_RAD)])
    camera.position, camera.look_at = eye_m, np.zeros(3)
    time.sleep(2)
    deadline_s, before = time.monotonic() + _PATIENCE_S, None
    while time.monotonic() < deadline_s:
        count = _splats_drawn(page)
        dark = _photograph(page, "black")
        if before is not None and before[0] == count and np.array_equal(before[1], dark):
            open_shares = (_photograph(page, "white") - dark.astype(float)).max(axis=2) / 255
            return Shot(dark, count, open_shares[_ground(eye_m, dark.shape, half_m)])
        before = count, dark
    raise TimeoutError(f"The view from {distance_m} m did not settle.")


def _splats_drawn(page: Page) -> int:
    """Once the browser draws as many as the status line says."""
    page.wait_for_function(
        """() => {
          const status = document.getElementById('status').textContent;
          const said = status.match(/([\\d,]+) splats shown/)[1].replaceAll(',', '');
          return !status.includes('loading') && window.splatsDrawn === Number(said);
        }"""
    )
    return int(page.evaluate("window.splatsDrawn"))


def _photograph(page: Page, backdrop: str) -> Image:
    page.add_style_tag(content=f"#view {{ background: {backdrop} !important }}")
    png = page.screenshot(clip=page.locator("#view").bounding_box())
    return np.array(PIL.Image.open(io.BytesIO(png)).convert("RGB"))


def _ground(eye_m: Floats, shape: tuple[int, ...], half_m: float) -> Bools:
    """The pixels whose rays are over the survey from the highest hill down to the lowest."""
    height, width = shape[:2]
    focal_px = height / 2 / math.tan(FOV_RAD / 2)
    lens = Intrinsics(width, height, focal_px, focal_px, width / 2, height / 2)
    rays = Camera.looking_at(lens, eye_m, np.zeros(3)).pixel_rays()
    ground = rays[..., 2] < 0
    for z_m in (HILL_M, -HILL_M):
        places_m = eye_m[:2] + rays[..., :2] * (z_m - eye_m[2]) / rays[..., 2:]
        ground &= np.abs(places_m).max(axis=2) < half_m
    return ground


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splats", type=int, default=100_000_000)
    parser.add_argument("--budget", type=int, default=Options().splat_budget)
    parser.add_argument("--keep", type=Path, help="a folder for the scene, its cache and pictures")
    settings, worst = parser.parse_args(), 0.0
    with tempfile.TemporaryDirectory() as scratch, launched() as browser:
        folder = settings.keep or Path(scratch)
        os.environ["SKYTWIN_CACHE"] = str(folder / "cache")
        catalog = flight_catalog(survey_file(folder, settings.splats), Path(scratch))
        with viewing(browser, catalog, settings.budget) as (page, camera):
            for distance_m in DISTANCES_M:
                shot = shoot(page, camera, distance_m, half_side_m(settings.splats))
                PIL.Image.fromarray(shot.picture).save(folder / f"from-{distance_m}m.png")
                worst = max(worst, shot.background)
                print(
                    f"From {distance_m} m, {shot.splat_count:,} splats: {shot.background:.3%} of "
                    f"{len(shot.open_shares):,} pixels of ground are background; "
                    f"{shot.open_shares.mean():.3%} of its light passes"
                )
    if worst >= MOST_BACKGROUND:
        sys.exit(f"The background shows in {worst:.1%} of the ground.")


if __name__ == "__main__":
    main()
