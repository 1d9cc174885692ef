"""When a sensor takes its samples, and where its noise comes from."""

import math
import zlib

import numpy as np


class Period:
    """Picks moments at a steady mean rate from those that it is offered."""

    def __init__(self, rate_hz: float) -> None:
        self._rate_hz, self._number = rate_hz, -1

    def is_due(self, now_s: float) -> bool:
        before, self._number = self._number, math.floor(now_s * self._rate_hz + 1e-6)
        return self._rate_hz > 0 and self._number > before


def noise_of(name: str, seed: int) -> np.random.Generator:
    """Return a sensor's own generator, so that its noise does not depend on the other sensors."""
    return np.random.default_rng([seed, zlib.crc32(name.encode())])
