"""Driving the viewer in a real, headless browser."""

import ctypes.util
import io
import os
import shutil
from contextlib import contextmanager

import numpy as np
import PIL.Image
from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 180_000
"""Splats are drawn in software here, and a frame can take seconds."""
_MAC_CHROME = "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"
_MESA = ["--use-gl=angle", "--use-angle=gl-egl", "--ignore-gpu-blocklist", "--enable-gpu"]

expect.set_options(timeout=PATIENCE_MS)


def chromium():
    names = [
        os.environ.get("SKYTWIN_CHROMIUM", ""),
        "chromium",
        "chromium-browser",
        "google-chrome",
    ]
    return next(filter(None, map(shutil.which, [*names, _MAC_CHROME])), None)


def drawing_flags():
    """Mesa draws splats many times faster than Chromium's own software renderer."""
    return _MESA if ctypes.util.find_library("EGL_mesa") else ["--enable-unsafe-swiftshader"]


@contextmanager
def launched(*flags):
    with sync_playwright() as playwright:
        args = [*drawing_flags(), *flags]
        browser = playwright.chromium.launch(executable_path=chromium(), args=args)
        yield browser
        browser.close()


def visit(browser, url, width=1100, height=620):
    page = browser.new_page(viewport={"width": width, "height": height})
    page.set_default_timeout(PATIENCE_MS)
    page.goto(f"{url}{'&' if '?' in url else '?'}fixedDpr=1")
    expect(page.locator("#filters select").first).to_be_attached()
    return page


def view_pixels(page):
    """The middle of the 3D view, clear of its buttons."""
    box = page.locator("#view").bounding_box()
    clip = box | {"y": box["y"] + 80, "height": box["height"] - 150}
    return np.array(PIL.Image.open(io.BytesIO(page.screenshot(clip=clip))).convert("RGB"), int)
