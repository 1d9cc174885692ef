"""Splats from a cloud of any size. Its points wait on disk, in buckets that each fit in memory."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from skytwin_core.geometry.transforms import matrix_from_wxyz
from skytwin_core.utils.arrays import Floats, Ints
from skytwin_core.utils.progress import progress
from skytwin_scene.importers.survey.parts import BLOCK_POINTS, PointBlock
from skytwin_scene.splats.data import Splats, sh_from_rgb
from skytwin_scene.splats.formats.ply_header import Rows
from skytwin_scene.splats.lod.eigen import principal_axes
from skytwin_scene.splats.morton import AXIS_BITS, Grid
from skytwin_scene.splats.similarity import Similarity

USUAL_SPLATS = 3_000_000
"""A larger survey's points are merged into about this many, unless a spacing is given."""

_ROW = np.dtype([("position", "<f4", 3), ("rgb", "<u2", 3)])
_SAMPLE_POINTS = 2**18
_BUCKET_POINTS = 2**20
_SHAPED_POINTS = 2**16
_NEIGHBOURS = 8
_RING = 6
"""The nearest neighbours may all lie on one side, so the farthest few set a splat's width."""
_WIDTH = 0.55
"""A splat's sigma as a share of the way to its neighbours. Less would let the backdrop through."""
_THICKNESS = 0.15
_STRAY_SPACINGS = 8
_OPACITY = 0.95
_TO_SUN = np.array([0.48, -0.36, 0.80])


class Cloud:
    """A survey's points, kept in a folder as they are read, with a random sample in memory."""

    def __init__(self, folder: Path) -> None:
        self.count = 0
        self.sample = np.empty((0, 3))
        self._file, self._anchor, self._brightest = folder / "points", np.zeros(3), 0
        self._sampled_share, self._rng = 1.0, np.random.default_rng(0)

    @property
    def is_coloured(self) -> bool:
        return self._brightest > 0

    def add(self, block: PointBlock) -> None:
        if self.count == 0 and len(block.positions):
            self._anchor = np.median(block.positions, axis=0)
        rows = np.zeros(len(block.positions), _ROW)
        rows["position"] = block.positions - self._anchor
        if block.rgb is not None:
            rows["rgb"] = block.rgb
            self._brightest = int(block.rgb.max(initial=self._brightest))
        _append(self._file, rows)
        self.count += len(rows)
        chosen = self._rng.random(len(rows)) < self._sampled_share
        self.sample = np.vstack([self.sample, block.positions[chosen]])
        while len(self.sample) > _SAMPLE_POINTS:
            self.sample = self.sample[self._rng.random(len(self.sample)) < 0.5]
            self._sampled_share /= 2

    def usual_spacing(self) -> float:
        """Return the points' own spacing, or a wider one that gives about `USUAL_SPLATS`."""
        sample = np.unique(self.sample, axis=0)
        if len(sample) <= _NEIGHBOURS:
            return float(np.ptp(sample, axis=0).max()) or 1.0
        reaches = KDTree(sample).query(sample[:: 1 + len(sample) // 2**14], [_NEIGHBOURS + 1])[0]
        areas = math.pi * reaches**2 / _NEIGHBOURS
        whole = len(sample) * np.minimum(areas, np.quantile(areas, 0.95)).mean()
        own = np.median(areas) * self._sampled_share
        return math.sqrt(max(own, whole / USUAL_SPLATS if self.count > USUAL_SPLATS else 0))

    def splats(self, spacing_m: float, move: Similarity) -> Iterator[Splats]:
        """Yield a flat splat for each cube of `spacing_m` that holds a point, after the move."""
        sample_m = move.points_m(self.sample)
        grid = Grid(np.median(sample_m, axis=0) - spacing_m * 2 ** (AXIS_BITS - 1), spacing_m)
        bucket_count = 1 + self.count // _BUCKET_POINTS
        keys = np.sort(grid.keys(sample_m))
        fences = keys[np.arange(1, bucket_count) * len(keys) // bucket_count]
        with progress("Making splats from the points", 2 * self.count) as advance:
            buckets: set[Path] = set()
            for rows in _read(self._file):
                rows["position"] = move.points_m(rows["position"] + self._anchor)
                buckets.update(
                    self._distribute(rows, fences.searchsorted(grid.keys(rows["position"])))
                )
                advance(len(rows))
            self._file.unlink()
            for bucket in sorted(buckets):
                parts = [
                    _summed(grid.keys(rows["position"]), _terms(rows)) for rows in _read(bucket)
                ]
                _, sums = _summed(*map(np.concatenate, zip(*parts, strict=True)))
                bucket.unlink()
                yield from self._shaped(
                    sums[:, 1:4] / sums[:, :1], sums[:, 4:] / sums[:, :1], spacing_m
                )
                advance(sums[:, 0].sum())

    def _distribute(self, rows: Rows, buckets: Ints) -> Iterator[Path]:
        order = np.argsort(buckets, kind="stable")
        filled, firsts = np.unique(buckets[order], return_index=True)
        for bucket, members in zip(filled, np.split(order, firsts[1:]), strict=True):
            _append(file := self._file.with_name(f"bucket-{bucket:06}"), rows[members])
            yield file

    def _shaped(self, centres_m: Floats, rgb: Floats, spacing_m: float) -> Iterator[Splats]:
        tree = KDTree(centres_m, balanced_tree=False)
        for start in range(0, len(centres_m), _SHAPED_POINTS):
            own = slice(start, start + _SHAPED_POINTS)
            sigmas_m, wxyz = _shapes(tree, centres_m[own], spacing_m)
            colours: Floats = rgb[own] / (255 if self._brightest <= 255 else 65535)
            if not self.is_coloured:
                colours = _sunlit_grey(sigmas_m, wxyz)
            opacities = np.full(len(wxyz), _OPACITY, np.float32)
            yield Splats(centres_m[own], sigmas_m, wxyz, opacities, sh_from_rgb(colours))


def _append(file: Path, rows: Rows) -> None:
    with file.open("ab") as opened:
        opened.write(rows.data)


def _read(file: Path) -> Iterator[Rows]:
    with file.open("rb") as opened:
        while len(rows := np.fromfile(opened, _ROW, BLOCK_POINTS)):
            yield rows


def _terms(rows: Rows) -> Floats:
    return np.column_stack([np.ones(len(rows)), rows["position"], rows["rgb"]])


def _summed(keys: Ints, terms: Floats) -> tuple[Ints, Floats]:
    """Return the distinct keys, and the sum of the rows that have each."""
    order = np.argsort(keys)
    firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    return keys[order[firsts]], np.add.reduceat(terms[order], firsts)


def _shapes(tree: KDTree, centres_m: Floats, spacing_m: float) -> tuple[Floats, Floats]:
    """Return the sigmas and rotations of discs that lie along the surface and close its gaps."""
    gaps_m, rows = tree.query(centres_m, list(range(1, min(_NEIGHBOURS + 1, tree.n) + 1)))
    around_m = tree.data[rows]
    around_m -= around_m.mean(axis=1, keepdims=True)
    products = around_m.transpose(0, 2, 1) @ around_m / rows.shape[1]
    spreads_m, wxyz = principal_axes(products[:, [0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]])
    gap_m = np.maximum(gaps_m[:, -_RING:].mean(axis=1, keepdims=True), spacing_m)
    width_m = _WIDTH * np.where(gap_m > _STRAY_SPACINGS * spacing_m, spacing_m, gap_m)
    is_normal = np.arange(3) == spreads_m.argmin(axis=1)[:, None]
    thickness_m = np.clip(spreads_m, _THICKNESS * width_m, 0.9 * width_m)
    return np.where(is_normal, thickness_m, width_m).astype(np.float32), wxyz


def _sunlit_grey(sigmas_m: Floats, wxyz: Floats) -> Floats:
    normals = matrix_from_wxyz(wxyz)[np.arange(len(wxyz)), :, sigmas_m.argmin(axis=1)]
    return np.tile(0.3 + 0.5 * np.abs(normals @ _TO_SUN)[:, None], 3)
