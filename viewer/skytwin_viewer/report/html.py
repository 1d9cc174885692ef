"""The report's templates, and what they may call."""

import base64
import io
import re
from importlib.resources import files
from typing import Any

import PIL.Image
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from skytwin_scene.arrays import Image
from skytwin_scene.wording import count
from skytwin_viewer import listing, moments, palette
from skytwin_viewer.report import contents, headline, words

_TEMPLATES = Environment(
    loader=ChoiceLoader([PackageLoader(f"skytwin_viewer.{name}") for name in ("report", "panels")]),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals |= {
    "listing": listing,
    "palette": palette,
    "SIGNS": moments.SIGNS,
    "count": count,
    "has_task": contents.has_task,
    "has_fault": contents.has_fault,
    "shifts": headline.shifts,
}
_TEMPLATES.filters |= {"css": palette.css, "cause": words.cause, "n": "{:,}".format}


def render(name: str, **values: Any) -> str:
    return re.sub(r"\n +", "\n", _TEMPLATES.get_template(f"{name}.html").render(values))


def asset(name: str) -> str:
    """Without its indentation, as `render` will leave it."""
    return re.sub(r"\n +", "\n", (files("skytwin_viewer") / name).read_text(encoding="utf-8"))


def webp_url(image: Image, most_px: int, quality: int) -> str:
    """Always encoded anew, so that a file's own bytes never reach the page."""
    small, file = PIL.Image.fromarray(image), io.BytesIO()
    small.thumbnail((most_px, most_px))
    small.save(file, "WEBP", quality=quality)
    return "data:image/webp;base64," + base64.b64encode(file.getvalue()).decode()
