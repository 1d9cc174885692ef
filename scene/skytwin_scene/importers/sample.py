"""A small sample of a scene of any size, for finding its ground and drawing its preview."""

import math
from dataclasses import replace

import numpy as np

from skytwin_core.utils.arrays import Floats
from skytwin_scene.splats.data import Splats
from skytwin_scene.splats.source import SplatSource

MOST_SPLATS = 2**19
_BODY_SHARE = 0.8
_BODY_MARGIN = 2.0


def sample_of(source: SplatSource) -> Splats:
    """Return a sample of the splats in base colours, without the far backdrop of most captures."""
    # An odd stride does not fall in step with data laid out in powers of two.
    stride = math.ceil(source.listed_count / MOST_SPLATS) | 1
    splats = _base_coloured(source, stride)
    if len(splats) == 0:
        splats, stride = _base_coloured(source, 1), 1
    away = np.linalg.norm(splats.centres_m - np.median(splats.centres_m, axis=0), axis=1)
    splats = splats[away <= _BODY_MARGIN * np.quantile(away, _BODY_SHARE)]
    # Each one stands for `stride`, so it covers as much. The large ones have no gaps to fill.
    widest = 2 * math.sqrt(stride) * np.median(splats.sigmas_m.max(axis=1))
    grown = np.maximum(splats.sigmas_m, np.minimum(math.sqrt(stride) * splats.sigmas_m, widest))
    return replace(splats, sigmas_m=grown)


def solid_points(sample: Splats) -> Floats:
    """Return the centres of the more opaque splats. The faint ones are often haze."""
    solid = sample.opacities >= min(0.3, float(np.median(sample.opacities)))
    return sample.centres_m[solid].astype(np.float64)


def _base_coloured(source: SplatSource, stride: int) -> Splats:
    blocks = source.blocks(stride)
    return Splats.concatenate([replace(block, sh=block.sh[:, :1].copy()) for block in blocks])
