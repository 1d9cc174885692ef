"""Make the README's picture from the demo: `python -m docs.screenshot`."""

import time
from pathlib import Path

from playwright.sync_api import expect

from tests.support.browser import launched, visit
from tests.support.commands import serving

with serving("demo", "--no-browser") as (url, _), launched() as browser:
    page = visit(browser, url, width=1600, height=940)
    expect(page.locator("#status")).to_contain_text("splats shown")
    time.sleep(30)  # In software, sorting and fading in the splats takes this long.
    page.screenshot(path=Path(__file__).parent / "images/viewer.jpg", quality=88)
