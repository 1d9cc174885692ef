"""Make the manual's pictures from the demo: `python -m docs.pictures DEMO_FOLDER`.

The folder comes from `skytwin demo --out DEMO_FOLDER --no-view`. This needs Chromium.
"""

import sys
import tempfile
import time
from collections import deque
from pathlib import Path

import av
from playwright.sync_api import Browser, expect

from tests.support.browser import launched, visit
from tests.support.commands import serving, skytwin

IMAGES = Path(__file__).with_name("images")
SETTLE_S = 5
"""How long the camera takes to arrive, and the server to draw its sharp frame."""


def photograph_viewer(browser: Browser, demo: Path) -> None:
    with serving("view", demo, "--no-browser") as (url, _):
        page = visit(browser, url, width=1440, height=840)
        expect(page.locator("#status")).to_contain_text("splats shown")
        time.sleep(SETTLE_S)
        page.screenshot(path=IMAGES / "viewer.jpg", quality=80)
        page.locator(".episode", has_text="windmill", has_not_text="land-").click()
        expect(page.locator("#verdict")).to_contain_text("windmill")
        page.keyboard.press("End")
        time.sleep(SETTLE_S)
        page.screenshot(path=IMAGES / "windmill.jpg", quality=75)
        page.close()


def photograph_report(browser: Browser, demo: Path, report: Path) -> None:
    skytwin("export", demo, "--to", report, check=True)
    page = browser.new_page(viewport={"width": 1100, "height": 900})
    page.goto(report.as_uri())
    time.sleep(2)  # The maps are unpacked by a script.
    page.screenshot(path=IMAGES / "report.jpg", quality=75)


def save_last_frame_of_film(demo: Path, film: Path) -> None:
    skytwin("export", demo / "clock-tower.mcap", "--to", film, "--draft", check=True)
    with av.open(film) as video:
        (last,) = deque(video.decode(video=0), maxlen=1)
    last.to_image().save(IMAGES / "film.jpg", quality=80)


def main() -> None:
    demo = Path(sys.argv[1])
    with tempfile.TemporaryDirectory() as scratch, launched() as browser:
        photograph_viewer(browser, demo)
        photograph_report(browser, demo, Path(scratch, "report.html"))
        save_last_frame_of_film(demo, Path(scratch, "film.mp4"))


if __name__ == "__main__":
    main()
