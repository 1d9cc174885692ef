"""Sorting a splat file of any size into spatial chunks, with one bucket in memory at a time."""

from dataclasses import fields

import numpy as np

from skytwin_scene.array_cache import ArrayWriter
from skytwin_scene.arrays import Floats, Ints
from skytwin_scene.morton import Grid, compact_runs
from skytwin_scene.ply import SplatPly
from skytwin_scene.progress import progress
from skytwin_scene.splats import Splats

CHUNK_SPLATS = 512
GROUP_CHUNKS = 128
BUCKET_BYTES = 2**25
_SAMPLE_SPLATS = 2**17


def build_chunks(source: SplatPly, writer: ArrayWriter) -> None:
    """Write the arrays that `SplatStore` is made of."""
    sample_m = _sample_centres_m(source)
    grid = Grid.around(sample_m)
    splat_bytes = 4 * (11 + 3 * source.sh_count)
    bucket_count = 1 + source.listed_count * splat_bytes // BUCKET_BYTES
    sample_keys = np.sort(grid.keys(sample_m))
    fences = sample_keys[np.arange(1, bucket_count) * len(sample_keys) // bucket_count]

    count = 0
    with progress(f"Indexing {source.header.path.name}", 2 * source.listed_count) as advance:
        buckets: set[int] = set()
        for block in source.blocks():
            buckets.update(
                _deal(block, np.searchsorted(fences, grid.keys(block.centres_m)), writer)
            )
            advance(len(block))
        for bucket in sorted(buckets):
            rows = writer.take(f"bucket-{bucket}")
            _append_chunks(rows, grid, count, writer)
            count += len(rows)
            advance(len(rows))

    _append_groups(writer)
    writer.append("chunk_starts", np.array([count]))
    writer.append("grid", np.array([*grid.corner_m, grid.cell_m]))
    writer.append("dropped_count", np.array([source.listed_count - count]))


def _sample_centres_m(source: SplatPly) -> Floats:
    # An odd stride does not fall in step with data laid out in powers of two.
    stride = source.listed_count // _SAMPLE_SPLATS | 1
    sample_m = np.concatenate([block.centres_m for block in source.blocks(stride)])
    if len(sample_m) == 0:
        return next(block.centres_m for block in source.blocks() if len(block))
    return sample_m


def _deal(splats: Splats, buckets: Ints, writer: ArrayWriter) -> list[int]:
    """Append each splat to its bucket's scratch file, and say which buckets got any."""
    sh = splats.sh.reshape(len(splats), 3 * splats.sh.shape[1])
    rows = np.column_stack([splats.centres_m, splats.sigmas_m, splats.wxyz, splats.opacities, sh])
    # On 16 bits, numpy's stable sort is a radix sort.
    order = np.argsort(buckets.astype(np.uint16), kind="stable")
    counts = np.bincount(buckets)
    filled = np.flatnonzero(counts)
    parts = np.split(rows.take(order, axis=0), np.cumsum(counts[filled]))
    for bucket, part in zip(filled, parts[:-1], strict=True):
        writer.append(f"bucket-{bucket}", part)
    return [int(bucket) for bucket in filled]


def _append_chunks(rows: Floats, grid: Grid, first_splat: int, writer: ArrayWriter) -> None:
    keys = grid.keys(rows[:, :3])
    order = np.argsort(keys, kind="stable")
    keys, rows = keys[order], rows.take(order, axis=0)
    sh = rows[:, 11:].reshape(len(rows), -1, 3)
    splats = Splats(rows[:, :3], rows[:, 3:6], rows[:, 6:10], rows[:, 10], sh)
    for field in fields(splats):
        writer.append(field.name, getattr(splats, field.name))
    writer.append("keys", keys)
    starts = compact_runs(keys, CHUNK_SPLATS)
    writer.append("chunk_starts", first_splat + starts)
    boxes = _enclose(splats.centres_m, splats.centres_m, splats.sigmas_m, starts)
    writer.append("chunk_boxes_m", boxes)


def _append_groups(writer: ArrayWriter) -> None:
    boxes = writer.read("chunk_boxes_m")
    starts = compact_runs(writer.read("keys")[writer.read("chunk_starts")], GROUP_CHUNKS)
    writer.append("group_starts", np.append(starts, len(boxes)))
    writer.append("group_boxes_m", _enclose(boxes[:, :3], boxes[:, 3:6], boxes[:, 6:], starts))


def _enclose(lows_m: Floats, highs_m: Floats, sigmas_m: Floats, starts: Ints) -> Floats:
    widest_m = np.maximum.reduceat(sigmas_m, starts).max(axis=1)
    low_m, high_m = np.minimum.reduceat(lows_m, starts), np.maximum.reduceat(highs_m, starts)
    return np.column_stack([low_m, high_m, widest_m])
