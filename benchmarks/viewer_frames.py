"""The viewer in a browser with no GPU: frames a second in a drag, and the wait for a sharp one.

    python -m benchmarks.viewer_frames drag --baseline CHECKOUT --survey FOLDER
    python -m benchmarks.viewer_frames viser

`drag` counts new pictures of the scene, and not the warps that the browser draws between them.
`viser` times one view of the demo town, drawn by viser on Mesa and by our own renderer.
"""

import argparse
import math
import os
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from playwright.sync_api import expect

from benchmarks.coverage import flight_catalog, viewing
from benchmarks.forward_frames import environment_of
from benchmarks.survey import survey_file
from benchmarks.survey_frames import race
from skytwin_scene.load import open_scene
from skytwin_scene.render.cpu.renderer import CpuRenderer
from skytwin_scene.splats.lod.select import levels_of
from skytwin_scene.splats.store import open_splats
from skytwin_viewer.app.frames.layer import Framing
from skytwin_viewer.app.options import Options
from skytwin_viewer.model.camera.views import CameraView
from tests.support.browser import launched, visit
from tests.support.commands import serving, skytwin

TOWN_FPS, SURVEY_FPS, SHARP_WITHIN_S = 10, 5, 1.0
DRAG_S = 8
# Reading a pixel back waits until the splats have been drawn.
_TIME_SPLATS = """() => {
  const gl = WebGL2RenderingContext.prototype, draw = gl.drawElementsInstanced;
  window.splatsMs = [];
  gl.drawElementsInstanced = function (...given) {
    const began = performance.now();
    draw.apply(this, given);
    if (given[1] !== 6 || given[2] !== this.UNSIGNED_INT) return;
    this.readPixels(0, 0, 1, 1, this.RGBA, this.UNSIGNED_BYTE, new Uint8Array(4));
    splatsMs.push(performance.now() - began);
  };
}"""
_PICTURES = "splatsMs.length + (window.skytwinFrames?.number() ?? 0)"


def wait_until_sharp(page):
    page.wait_for_function(
        "(text => /shown/.test(text) && !/loading/.test(text))"
        "(document.getElementById('status').textContent)",
        polling=20,
    )


def drag(browser, label, *arguments, env=None):
    """Print and return the pictures a second, and the time from the last move to a sharp one."""
    with serving(*arguments, "--no-browser", env=env) as (url, _):
        page = visit(browser, url, 1600, 900)
        wait_until_sharp(page)
        page.evaluate(_TIME_SPLATS)
        box = page.locator("#view").bounding_box()
        x, y = box["x"] + box["width"] / 3, box["y"] + box["height"] / 2
        page.mouse.move(x, y)
        page.mouse.down()
        began_s, before = time.monotonic(), page.evaluate(_PICTURES)
        while (elapsed_s := time.monotonic() - began_s) < DRAG_S:
            page.mouse.move(x + 40 * elapsed_s, y + 15 * math.sin(elapsed_s))
        rested_s = time.monotonic()
        fps = (page.evaluate(_PICTURES) - before) / (time.monotonic() - began_s)
        page.mouse.up()
        wait_until_sharp(page)
        sharp_s = time.monotonic() - rested_s
        page.close()
    print(f"{label}: {fps:.1f} frames a second; done {sharp_s:.2f} s after the last move")
    return fps, sharp_s


@contextmanager
def inside(folder):
    before = Path.cwd()
    os.chdir(folder)
    try:
        yield
    finally:
        os.chdir(before)


def compare_drags(browser, scratch, baseline, survey):
    skytwin("demo", "--no-view", check=True)  # So that no flight is under way in the drag.
    fps, sharp_s = drag(browser, "The demo town", "demo")
    is_met = fps >= TOWN_FPS and sharp_s <= SHARP_WITHIN_S
    if baseline:
        env = environment_of(baseline) | {"SKYTWIN_CACHE": str(scratch / "cache")}
        with inside(baseline):
            old_fps, _ = drag(browser, "The baseline", "demo", env=env)
        print(f"That is {fps / old_fps:.0f} times the baseline.")
    if survey:
        path = survey_file(survey, 100_000_000)
        levels_of(open_splats(path))
        flight_catalog(path, scratch)
        arguments = "view", scratch / "crossing.mcap", "--scene", path
        is_met &= drag(browser, "100 million splats", *arguments)[0] >= SURVEY_FPS
    if not is_met:
        sys.exit("A target is missed.")


def browser_time_s():
    return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True))


def compare_with_viser(browser, scratch, frames=4):
    town = open_scene("demo")
    view = CameraView(np.array([-120.0, -100, 90]), np.array([0.0, 0, 10]))
    catalog = flight_catalog(town.splats_path, scratch)
    with viewing(browser, catalog, Options().splat_budget) as (page, camera):
        camera.position, camera.look_at = view.eye_m, view.target_m
        time.sleep(2)
        expect(page.locator("#status")).not_to_contain_text("loading")
        page.evaluate(_TIME_SPLATS)
        page.evaluate("setInterval(() => __viserMutable.requestRender(), 100)")
        marks = []
        for count in (2, 2 + frames):
            page.wait_for_function(f"splatsMs.length >= {count}")
            marks.append((page.evaluate("splatsMs.length"), 1e3 * browser_time_s()))
        drawn, spent_ms = np.diff(marks, axis=0)[0]
        theirs_ms = np.array([min(page.evaluate("splatsMs")[2:]), spent_ms / drawn])
        count, size_px = page.evaluate("splatsDrawn"), (camera.image_width, camera.image_height)
    ours = partial(
        CpuRenderer(town.splats, town.sky).render, [Framing(town, view, *size_px).camera(math.inf)]
    )
    ours_ms = race({"": ours}, rounds=6)[""]
    print(f"At {size_px[0]}×{size_px[1]}, viser has {count:,} splats and we {len(town.splats):,}.")
    for clock, theirs, own in zip(("wall", "processor"), theirs_ms, ours_ms, strict=True):
        print(f"  {clock}: {own:.0f} ms against {theirs:.0f} ms, {theirs / own:.1f} times as fast")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["drag", "viser"])
    parser.add_argument("--baseline", type=Path, help="a checkout of another commit")
    parser.add_argument("--survey", type=Path, help="a folder for a scene of 100 million splats")
    settings = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, launched() as browser:
        if settings.what == "drag":
            compare_drags(browser, Path(scratch), settings.baseline, settings.survey)
        else:
            compare_with_viser(browser, Path(scratch))


if __name__ == "__main__":
    main()
