"""Groups of viser nodes that are rebuilt only when what they show has changed."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import viser

from skytwin_scene.arrays import Floats, Image
from skytwin_viewer.palette import Rgb


class Nodes:
    def __init__(self, api: viser.SceneApi) -> None:
        self._api = api
        self._groups: dict[str, tuple[tuple[Any, ...], viser.FrameHandle]] = {}

    def show(
        self, name: str, draw: Callable[..., None], *inputs: Any, when: bool = True
    ) -> viser.FrameHandle | None:
        """Call `draw(api, root, *inputs)` if the inputs are new, and return the group's frame."""
        if name in self._groups and (not when or self._groups[name][0] != inputs):
            self._groups.pop(name)[1].remove()
        if when and name not in self._groups:
            self._groups[name] = inputs, self._api.add_frame(f"/{name}", show_axes=False)
            draw(self._api, f"/{name}", *inputs)
        return self._groups[name][1] if when else None

    def show_each(
        self, name: str, draw: Callable[..., None], inputs: Sequence[tuple[Any, ...]]
    ) -> list[viser.FrameHandle]:
        """A numbered group for each tuple of inputs, and none beyond them."""
        number = len(inputs)
        while f"{name} {number}" in self._groups:
            self.show(f"{name} {number}", draw, when=False)
            number += 1
        frames = (self.show(f"{name} {n}", draw, *each) for n, each in enumerate(inputs))
        return [frame for frame in frames if frame is not None]


def add_lines(
    api: viser.SceneApi, name: str, segments_m: Floats, colours: Rgb | Image, width_px: float
) -> None:
    """(n, 2, 3) segments, as wide on the screen at any distance."""
    if len(segments_m) == 0:
        return
    # Always a colour for each vertex, which viser takes as linear: a node that changes from those
    # to a single colour turns black.
    linear = np.broadcast_to(255 * (np.array(colours) / 255) ** 2.2, segments_m.shape)
    points, shades = segments_m.astype(np.float32), linear.astype(np.uint8)
    api.add_line_segments(name, points, shades, thickness=width_px, thickness_units="screen")


def add_dots(api: viser.SceneApi, name: str, points_m: Floats, colour: Rgb, size_px: float) -> None:
    """Lines of almost no length, whose round caps keep their size on the screen."""
    add_lines(api, name, np.stack([points_m, points_m + 0.002], axis=1), colour, size_px)


def segments(rows: Any) -> Any:
    """Each row paired with the next: (n, …) to (n - 1, 2, …)."""
    return np.stack([rows[:-1], rows[1:]], axis=1)
