"""Drawing in passes, near ones first, so that memory is bounded and hidden chunks go unread.

The view is halved, by depth where that parts its chunks and else across the image, until a cell
holds few enough splats. A pass draws exactly the splats whose depth lies in its cell, on the cell's
pixels, so each pixel blends the same splats in the same order as it would in one pass.
"""

from collections.abc import Iterator

import numpy as np

from skytwin_core.utils.arrays import Floats, Ints
from skytwin_scene.render.cpu.kernel import KernelCamera, f32, kernel
from skytwin_scene.render.cpu.tiles import TILE_PX, open_box
from skytwin_scene.render.cull import DEPTH, VisibleChunks, X, Y
from skytwin_scene.render.project import Share

PASS_SPLATS = 2**18

_MOST_TWICE = 0.3
"""The largest share of chunks that may lie across a cut, and so be projected on both sides."""
_SAMPLE = 256


def passes(
    view: KernelCamera, seen: VisibleChunks, sizes: Ints, open_rows: Ints
) -> Iterator[Share]:
    """Yield what each pass draws, with its chunks in rising order.

    Draw each before taking the next: what it closes in `open_rows` hides the chunks behind.
    """
    (width, height), near_m = view.size_px, view.near_m
    everywhere = np.array([[0, width], [0, height], [near_m, np.inf]], f32)
    pending: list[tuple[Floats, Ints]] = [(everywhere, np.arange(len(sizes)))]
    while pending:
        cell, members = pending.pop()
        kept, windows_px = np.empty_like(members), np.empty((len(members), 4), f32)
        members = kept[: _keep_unhidden(seen.extents, members, cell, open_rows, kept, windows_px)]
        sample = members[:: len(members) // _SAMPLE + 1]
        if sizes[members].sum() > PASS_SPLATS and (cut := _best_cut(seen.extents[sample], cell)):
            first, second = cell.copy(), cell.copy()
            axis, at = cut
            first[axis, 1] = second[axis, 0] = at
            pending += [(second, members), (first, members)]
        elif len(members):
            yield Share(seen.chunks[members], windows_px[: len(members)], tuple(cell[DEPTH]))


def _best_cut(extents: Floats, cell: Floats) -> tuple[int, float] | None:
    """Return an axis and a place on it that leave fewer chunks on each side, if there are any."""
    extents = extents.clip(cell[:, :1], cell[:, 1:])
    places = np.sort(extents.sum(axis=2), axis=0)[len(extents) // 2] / 2
    places[:DEPTH] = TILE_PX * np.rint(places[:DEPTH] / TILE_PX)
    before, after = (extents[..., 0] < places).mean(axis=0), (extents[..., 1] > places).mean(axis=0)
    usable = (before + after <= 1 + _MOST_TWICE) & (np.maximum(before, after) < 1)
    if not usable.any():
        return None
    axis = DEPTH if usable[DEPTH] else np.where(usable, np.maximum(before, after), 1).argmin()
    return int(axis), float(places[axis])


@kernel
def _keep_unhidden(
    extents: Floats, members: Ints, cell: Floats, open_rows: Ints, kept: Ints, windows_px: Floats
) -> int:
    """Keep the members that reach open pixels of the cell, with a box around those pixels."""
    count = 0
    for member in members:
        own = extents[member]
        if own[DEPTH, 0] >= cell[DEPTH, 1] or own[DEPTH, 1] <= cell[DEPTH, 0]:
            continue
        left, right = int(max(own[X, 0], cell[X, 0])), int(min(own[X, 1], cell[X, 1])) - 1
        top, bottom = int(max(own[Y, 0], cell[Y, 0])), int(min(own[Y, 1], cell[Y, 1])) - 1
        box = open_box(open_rows, left, right, top, bottom)
        for side in range(4):
            windows_px[count, side] = box[side]
        kept[count] = member
        count += box[0] <= box[1]
    return count
