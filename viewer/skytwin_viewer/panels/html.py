"""Templates, and what they may call."""

import base64
import io
from typing import Any

import PIL.Image
from jinja2 import Environment, PackageLoader, StrictUndefined

from skytwin_scene.arrays import Image
from skytwin_scene.errors import SkyTwinError
from skytwin_scene.pictures import decode_image
from skytwin_viewer import listing, palette
from skytwin_viewer.moments import SIGNS

_MOST_PIXELS = (512, 512)

_TEMPLATES = Environment(
    loader=PackageLoader("skytwin_viewer.panels"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals |= {"listing": listing, "palette": palette, "signs": SIGNS}
_TEMPLATES.filters["css"] = palette.css


def render(name: str, **values: Any) -> str:
    return _TEMPLATES.get_template(f"{name}.html").render(values).strip()


def picture_url(picture: Image | bytes) -> str | None:
    """Always encoded anew, so that a file's own bytes never reach the page."""
    try:
        image = decode_image(picture, "the picture") if isinstance(picture, bytes) else picture
    except SkyTwinError:
        return None
    small, file = PIL.Image.fromarray(image), io.BytesIO()
    small.thumbnail(_MOST_PIXELS)
    small.save(file, "JPEG", quality=92, subsampling=0)
    return "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()
