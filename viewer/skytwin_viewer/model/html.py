"""What the HTML of the viewer and of the report share."""

import base64
import io
from typing import Any

import PIL.Image
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from skytwin_core.utils.arrays import Image
from skytwin_core.utils.text import count
from skytwin_viewer.model import palette, query
from skytwin_viewer.model.episode import story
from skytwin_viewer.model.episode.events import SIGNS


def templates_of(*packages: str) -> Environment:
    """Return these subpackages' templates. They escape their values, so users' text stays text."""
    templates = Environment(
        loader=ChoiceLoader([PackageLoader(f"skytwin_viewer.{name}") for name in packages]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.globals |= {"listing": query, "palette": palette, "story": story}
    templates.globals |= {"SIGNS": SIGNS, "count": count}
    templates.filters |= {"css": palette.css, "n": "{:,}".format}
    return templates


def data_url(image: Image, most_px: int, kind: str, **settings: Any) -> str:
    """Return a picture as a URL. It is encoded anew, so a file's own bytes never reach the page."""
    small, file = PIL.Image.fromarray(image), io.BytesIO()
    small.thumbnail((most_px, most_px))
    small.save(file, kind, **settings)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
