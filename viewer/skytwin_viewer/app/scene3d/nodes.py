"""Groups of viser nodes that are rebuilt only when what they show has changed."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import viser

from skytwin_core.utils.arrays import Floats, Image
from skytwin_viewer.model.palette import Rgb

_PIECE_SEGMENTS = 2048


@dataclass(frozen=True, eq=False)
class LineSegments:
    segments_m: Floats
    """(n, 2, 3)"""
    colours: Rgb | Image
    width_px: float
    """They are as wide on the screen at any distance."""

    @staticmethod
    def dots(points_m: Floats, colour: Rgb, size_px: float) -> "LineSegments":
        """Return lines of almost no length, whose round caps keep their size on the screen."""
        return LineSegments(np.stack([points_m, points_m + 0.002], axis=1), colour, size_px)


class Nodes:
    """The named groups of nodes in one browser, each with the inputs that it was drawn from."""

    def __init__(self, api: viser.SceneApi) -> None:
        self._api = api
        self._groups: dict[str, tuple[tuple[Any, ...], viser.FrameHandle]] = {}
        self._lines_of: dict[str, tuple[Any, ...]] = {}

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
        """Show a numbered group for each tuple of inputs, and remove any beyond them."""
        number = len(inputs)
        while f"{name} {number}" in self._groups:
            self.show(f"{name} {number}", draw, when=False)
            number += 1
        frames = (self.show(f"{name} {n}", draw, *each) for n, each in enumerate(inputs))
        return [frame for frame in frames if frame is not None]

    def show_lines(
        self,
        name: str,
        make: Callable[..., Iterable[LineSegments]],
        *inputs: Any,
        when: bool = True,
    ) -> None:
        """Show lines that grow with a flight. Only the pieces that have changed are sent again."""
        wanted = inputs if when else ()
        if self._lines_of.get(name) != wanted:
            self._lines_of[name] = wanted
            made = make(*inputs) if when else ()
            self.show_each(name, _draw_piece, [piece for each in made for piece in _pieces(each)])


def add_lines(
    api: viser.SceneApi, name: str, segments_m: Floats, colours: Rgb | Image, width_px: float
) -> None:
    """Add (n, 2, 3) segments, which keep their width on the screen at any distance."""
    if len(segments_m) == 0:
        return
    # Always a colour for each vertex, which viser takes as linear: a node that changes from those
    # to a single colour turns black.
    linear = np.broadcast_to(255 * (np.array(colours) / 255) ** 2.2, segments_m.shape)
    points, shades = segments_m.astype(np.float32), linear.astype(np.uint8)
    api.add_line_segments(name, points, shades, thickness=width_px, thickness_units="screen")


def add_dots(api: viser.SceneApi, name: str, points_m: Floats, colour: Rgb, size_px: float) -> None:
    add_lines(api, name, LineSegments.dots(points_m, colour, size_px).segments_m, colour, size_px)


def _pieces(lines: LineSegments) -> list[tuple[bytes, bytes, float]]:
    """Return the lines in pieces. Those are bytes, so that they compare by their content."""
    points_m = lines.segments_m.astype(np.float32)
    colours = np.broadcast_to(np.array(lines.colours, np.uint8), points_m.shape)
    cuts = [slice(at, at + _PIECE_SEGMENTS) for at in range(0, len(points_m), _PIECE_SEGMENTS)]
    return [(points_m[cut].tobytes(), colours[cut].tobytes(), lines.width_px) for cut in cuts]


def _draw_piece(
    api: viser.SceneApi, root: str, points: bytes, colours: bytes, width_px: float
) -> None:
    segments_m = np.frombuffer(points, np.float32).reshape(-1, 2, 3)
    rgb = np.frombuffer(colours, np.uint8).reshape(-1, 2, 3)
    add_lines(api, f"{root}/lines", segments_m, rgb, width_px)


def segments(rows: Any) -> Any:
    """Return each row paired with the next: (n, …) to (n - 1, 2, …)."""
    return np.stack([rows[:-1], rows[1:]], axis=1)
