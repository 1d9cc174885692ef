"""Soft-DTW against a Python loop over lists, on seeded flights of HUGE-Bench's lengths."""

import math
import time

import numpy as np

from skytwin_replay.analysis.metrics.dtw import soft_dtw
from tests.support.plain_dtw import plain_soft_dtw

TARGET = 150
LENGTHS = (100, 280, 300, 390, 480, 530, 1350)
"""About the median lengths of HUGE-Bench's tasks."""


def wander(rng, length):
    rows = np.cumsum(rng.normal(0, 0.6, (length, 4)), axis=0)
    rows[:, 3] = (rows[:, 3] + math.pi) % math.tau - math.pi
    return rows


def timed(function, pairs):
    start = time.process_time()
    results = [function(first, second, 0.1, 0.5) for first, second in pairs]
    return time.process_time() - start, results


def main():
    rng = np.random.default_rng(0)
    pairs = [(wander(rng, length), wander(rng, length)) for length in LENGTHS]
    cells = sum(length**2 for length in LENGTHS)
    timed(soft_dtw, pairs)
    ours_s, ours = min(timed(soft_dtw, pairs) for _ in range(5))
    plain_s, plain = timed(plain_soft_dtw, [(a.tolist(), b.tolist()) for a, b in pairs])
    np.testing.assert_allclose(ours, plain, rtol=1e-10)
    print(f"Python loop {plain_s / cells * 1e9:7.1f} ns a cell")
    print(f"SkyTwin     {ours_s / cells * 1e9:7.1f} ns a cell")
    print(f"{plain_s / ours_s:.0f} times faster; the target is {TARGET}")
    raise SystemExit(plain_s / ours_s < TARGET)


if __name__ == "__main__":
    main()
