"""The panels' templates and pictures."""

from typing import Any

from skytwin_core.files.images import decode_image
from skytwin_core.utils.arrays import Image
from skytwin_core.utils.errors import SkyTwinError
from skytwin_viewer.model.html import data_url, templates_of

_MOST_PX = 512
_TEMPLATES = templates_of("app.panels")


def render(name: str, **values: Any) -> str:
    return _TEMPLATES.get_template(f"{name}.html").render(values).strip()


def picture_url(picture: Image | bytes) -> str | None:
    """Return a picture as a data URL, or None for bytes that are not a picture."""
    try:
        image = decode_image(picture, "the picture") if isinstance(picture, bytes) else picture
    except SkyTwinError:
        return None
    return data_url(image, _MOST_PX, "jpeg", quality=92, subsampling=0)
