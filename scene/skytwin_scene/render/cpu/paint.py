"""Turning blended tiles into an image, with the sky behind them."""

import numpy as np

from skytwin_core.utils.arrays import Floats, Image, Ints
from skytwin_scene.render.cpu import lanes
from skytwin_scene.render.cpu.blend import BLOCK_FLOATS, BLOCKS, CLEAR, LANE_X, LANE_Y
from skytwin_scene.render.cpu.kernel import KernelCamera, f32, helper, kernel
from skytwin_scene.render.cpu.lanes import LANES, Lanes


def paint_tiles(
    view: KernelCamera, tiles: Floats, corners_px: Ints, sky_rgb: Floats, image: Image
) -> None:
    """Put blended tiles over a sky, given at even steps of height on the unit sphere."""
    scratch = np.empty(LANES, np.uint16), np.zeros(3 * LANES, f32), np.empty(3 * LANES, np.uint8)
    _paint_tiles(view, tiles, corners_px, sky_rgb, image, *scratch)


@kernel
def _paint_tiles(
    view: KernelCamera,
    tiles: Floats,
    corners_px: Ints,
    sky_rgb: Floats,
    image: Image,
    shades: Ints,
    sky: Floats,
    levels: Image,
) -> None:
    height, width, _ = image.shape
    for index in range(len(tiles) * BLOCKS):
        tile, block, at = index >> 6, index & 63, index * BLOCK_FLOATS
        left, top = corners_px[tile, 0] + 4 * (block & 7), corners_px[tile, 1] + 4 * (block >> 3)
        clear = lanes.load(tiles, at + CLEAR)
        if clear > f32(0):
            lanes.store_rows(
                shades, 0, (_rises(view, left, top) * f32(len(sky_rgb) - 1) + f32(0.5),)
            )
            for lane in range(LANES):
                for channel in range(3):
                    sky[channel * LANES + lane] = sky_rgb[shades[lane], channel]
        red = _level(lanes.load(tiles, at) + clear * lanes.load(sky, 0))
        green = _level(lanes.load(tiles, at + LANES) + clear * lanes.load(sky, LANES))
        blue = _level(lanes.load(tiles, at + 2 * LANES) + clear * lanes.load(sky, 2 * LANES))
        lanes.store_rows(levels, 0, (red, green, blue))
        for y in range(min(4, height - top)):
            first = 3 * ((top + y) * width + left)
            if left + 4 <= width:
                lanes.copy(levels, 12 * y, image, first, 12)
            else:
                for x in range(width - left):
                    lanes.copy(levels, 12 * y + 3 * x, image, first + 3 * x, 3)


@helper
def _level(value: Lanes) -> Lanes:
    return lanes.minimum(value, f32(1)) * f32(255) + f32(0.5)


@helper
def _rises(view: KernelCamera, left_px: int, top_px: int) -> Lanes:
    """Return the sine of the elevation of each pixel of a block, or 0 below the horizon."""
    x = (lanes.load(LANE_X, 0) + (f32(left_px) - view.centre_px[0])) / view.focal_px[0]
    y = (lanes.load(LANE_Y, 0) + (f32(top_px) - view.centre_px[1])) / view.focal_px[1]
    rise = x * view.right[2] + y * view.down[2] + view.forward[2]
    return lanes.minimum(lanes.maximum(rise / lanes.sqrt(x * x + y * y + f32(1)), f32(0)), f32(1))
