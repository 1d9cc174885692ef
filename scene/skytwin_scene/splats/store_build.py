"""Sorting a splat file of any size into spatial chunks, with one bucket in memory at a time."""

from collections.abc import Iterator
from dataclasses import fields
from itertools import zip_longest

import numpy as np
from numpy.typing import DTypeLike

from skytwin_core.files.array_cache import ArrayWriter
from skytwin_core.utils.arrays import Floats, Ints
from skytwin_core.utils.progress import progress
from skytwin_scene.mesh.precision import is_far
from skytwin_scene.splats.data import Splats
from skytwin_scene.splats.morton import Grid, compact_runs
from skytwin_scene.splats.source import SplatSource

CHUNK_SPLATS = 512
GROUP_CHUNKS = 128
BUCKET_BYTES = 2**25
_SAMPLE_SPLATS = 2**17
_WRITTEN_CHUNKS = 128
_CACHED_ROWS = 2**14
"""The rows handled at once: so few that numpy's many passes stay in the processor's cache."""


def build_chunks(source: SplatSource, name: str, writer: ArrayWriter) -> None:
    """Write the arrays that `SplatStore` is made of."""
    sample_m = _sample_centres_m(source)
    grid = Grid.around(sample_m)
    splat_bytes = 4 * (11 + 3 * source.sh_count)
    writer.require_room(source.listed_count * (splat_bytes + 8))
    bucket_count = 1 + source.listed_count * splat_bytes // BUCKET_BYTES
    sample_keys = np.sort(grid.keys(sample_m))
    fences = sample_keys[np.arange(1, bucket_count) * len(sample_keys) // bucket_count]

    count, dtype = 0, np.float64 if is_far(sample_m) else np.float32
    with progress(f"Indexing {name}", 2 * source.listed_count) as advance:
        buckets: set[int] = set()
        for rows in _row_batches(source, dtype):
            buckets.update(
                _append_to_buckets(rows, np.searchsorted(fences, _keys(rows, grid)), writer)
            )
            advance(len(rows))
        names = [f"bucket-{bucket}" for bucket in sorted(buckets)]
        for bucket, following in zip_longest(names, names[1:]):
            if following:
                writer.expect(following)
            rows = writer.take(bucket)
            _append_chunks(rows, grid, count, writer)
            count += len(rows)
            advance(len(rows))

    _append_groups(writer)
    writer.append("chunk_starts", np.array([count]))
    writer.append("grid", np.array([*grid.corner_m, grid.cell_m]))
    writer.append("dropped_count", np.array([source.listed_count - count]))


def _sample_centres_m(source: SplatSource) -> Floats:
    # An odd stride does not fall in step with data laid out in powers of two.
    stride = source.listed_count // _SAMPLE_SPLATS | 1
    sample_m = np.concatenate([block.centres_m for block in source.blocks(stride)])
    if len(sample_m) == 0:
        return next(block.centres_m for block in source.blocks() if len(block))
    return sample_m


def _row_batches(source: SplatSource, dtype: DTypeLike) -> Iterator[Floats]:
    """Yield the splats as rows, a bucket's worth at a time. Small blocks would take many writes."""
    batch: list[Floats] = []
    for block in source.blocks():
        for start in range(0, len(block), _CACHED_ROWS):
            part = block[start : start + _CACHED_ROWS]
            columns = part.centres_m, part.sigmas_m, part.wxyz, part.opacities
            rows = np.column_stack([*columns, part.sh.reshape(len(part), -1)])
            batch.append(rows.astype(dtype, copy=False))
            if sum(each.nbytes for each in batch) >= BUCKET_BYTES:
                yield np.concatenate(batch)
                batch = []
    if batch:
        yield np.concatenate(batch)


def _keys(rows: Floats, grid: Grid) -> Ints:
    starts = range(0, len(rows), _CACHED_ROWS)
    return np.concatenate([grid.keys(rows[start : start + _CACHED_ROWS, :3]) for start in starts])


def _append_to_buckets(rows: Floats, buckets: Ints, writer: ArrayWriter) -> list[int]:
    """Append each row to its bucket's scratch file, and say which buckets got any."""
    # On 16 bits, numpy's stable sort is a radix sort.
    order = np.argsort(buckets.astype(np.uint16), kind="stable")
    counts = np.bincount(buckets)
    filled = np.flatnonzero(counts)
    for bucket, members in zip(filled, np.split(order, np.cumsum(counts[filled])), strict=False):
        writer.append(f"bucket-{bucket}", rows.take(members, axis=0))
    return [int(bucket) for bucket in filled]


def _append_chunks(bucket: Floats, grid: Grid, first_splat: int, writer: ArrayWriter) -> None:
    """Sort a bucket, and write it as chunks.

    Only its keys are held in memory whole: splats that share a key can make a bucket of any size.
    """
    keys = _keys(bucket, grid)
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    starts = compact_runs(keys, CHUNK_SPLATS)
    writer.append("keys", keys)
    writer.append("chunk_starts", first_splat + starts)
    edges = np.append(starts, len(keys))
    for first in range(0, len(starts), _WRITTEN_CHUNKS):
        own = edges[first : first + _WRITTEN_CHUNKS + 1]
        rows = bucket.take(order[own[0] : own[-1]], axis=0)
        rest = rows.astype(np.float32, copy=False)  # Only centres are ever kept as float64.
        sh = rest[:, 11:].reshape(len(rows), -1, 3)
        splats = Splats(rows[:, :3], rest[:, 3:6], rest[:, 6:10], rest[:, 10], sh)
        for field in fields(splats):
            writer.append(field.name, getattr(splats, field.name))
        boxes_m = _enclose(splats.centres_m, splats.centres_m, splats.sigmas_m, own[:-1] - own[0])
        writer.append("chunk_boxes_m", boxes_m)


def _append_groups(writer: ArrayWriter) -> None:
    boxes = writer.read("chunk_boxes_m")
    starts = compact_runs(writer.read("keys")[writer.read("chunk_starts")], GROUP_CHUNKS)
    writer.append("group_starts", np.append(starts, len(boxes)))
    writer.append("group_boxes_m", _enclose(boxes[:, :3], boxes[:, 3:6], boxes[:, 6:], starts))


def _enclose(lows_m: Floats, highs_m: Floats, sigmas_m: Floats, starts: Ints) -> Floats:
    widest_m = np.maximum.reduceat(sigmas_m, starts).max(axis=1)
    low_m, high_m = np.minimum.reduceat(lows_m, starts), np.maximum.reduceat(highs_m, starts)
    return np.column_stack([low_m, high_m, widest_m])
