"""One episode as a Parquet file, with its pictures embedded as Hugging Face's `datasets` does."""

import io
import json
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from skytwin_core.files.png import png_bytes

FPS = 5
Features = dict[str, dict[str, Any]]

_GROUP_ROWS = 100
_GROUP_PIXELS = 2**26
_STATISTICS_STRIDE = 8
"""LeRobot too takes a picture's statistics from a sample."""
_PICTURE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])


@dataclass(frozen=True, eq=False)
class Step:
    """One row of an episode, by the names of its columns."""

    numbers: dict[str, Any]
    pictures: dict[str, NDArray[Any]]
    """Empty in a row that has none."""
    fixed: dict[str, NDArray[Any]]
    """The pictures that are the same throughout the episode, such as its first."""


@dataclass(frozen=True)
class EpisodeLocation:
    """Where an episode lies in its dataset."""

    episode_index: int
    first_index: int
    task_index: int
    env_id: str


COUNTERS: Features = {
    "timestamp": {"dtype": "float32", "shape": [1], "names": None},
    **{
        name: {"dtype": "int64", "shape": [1], "names": None}
        for name in ("frame_index", "episode_index", "index", "task_index")
    },
}
"""LeRobot's own columns."""


def picture_feature(side: int) -> dict[str, Any]:
    return {"dtype": "image", "shape": [side, side, 3], "names": ["height", "width", "channel"]}


def depth_feature(side: int) -> dict[str, Any]:
    # LeRobot knows only metres and millimetres, and 16 bits of millimetres end at 65 m.
    info = {"is_depth_map": True, "depth_unit": "m"}
    return picture_feature(side) | {"shape": [side, side, 1], "info": info}


def write_episode(
    path: Path, features: Features, location: EpisodeLocation, rows: Iterable[Step]
) -> dict[str, Any]:
    """Write one episode, and return each feature's statistics.

    It writes a few rows at a time, so that memory does not grow.
    """
    samples: dict[str, list[Any]] = defaultdict(list)
    records, schema = _records(rows, location, samples), _schema(features)
    pixels = sum(math.prod(f["shape"][:2]) for f in features.values() if f["dtype"] == "image")
    group_rows = min(_GROUP_ROWS, _GROUP_PIXELS // pixels)
    with pq.ParquetWriter(path, schema) as writer:
        while group := list(islice(records, group_rows)):
            writer.write_table(pa.Table.from_pylist(group, schema))
    return {key: _statistics(np.array(values)) for key, values in samples.items()}


def _records(
    rows: Iterable[Step], location: EpisodeLocation, samples: dict[str, list[Any]]
) -> Iterator[dict[str, Any]]:
    """Yield the file's rows, and add to `samples` what the statistics need."""
    rows_with_pictures = 0
    for step, row in enumerate(rows):
        numbers = row.numbers | {
            "timestamp": step / FPS,
            "frame_index": step,
            "episode_index": location.episode_index,
            "index": location.first_index + step,
            "task_index": location.task_index,
        }
        for key, value in numbers.items():
            samples[key].append(np.atleast_1d(value))
        if step == 0:
            fixed_cells = {key: _cell(picture, 0) for key, picture in row.fixed.items()}
        cells = {key: _cell(picture, step) for key, picture in row.pictures.items()}
        if cells:
            if rows_with_pictures % _STATISTICS_STRIDE == 0:
                for key, picture in (row.fixed | row.pictures).items():
                    samples[key].append(_sample(picture))
            rows_with_pictures += 1
            cells |= fixed_cells
        yield numbers | cells | {"env_id": location.env_id}


def _cell(picture: NDArray[Any], step: int) -> dict[str, Any]:
    """Return a picture as a Parquet cell: PNG for colour, and TIFF for depth."""
    if picture.ndim == 3:
        return {"bytes": png_bytes(picture), "path": f"frame_{step:06d}.png"}
    file = io.BytesIO()
    PIL.Image.fromarray(picture).save(file, "TIFF", compression="tiff_adobe_deflate")
    return {"bytes": file.getvalue(), "path": f"frame_{step:06d}.tiff"}


def _sample(picture: NDArray[Any]) -> NDArray[Any]:
    """Return some of a picture's pixels, channels first. Colours are scaled to run from 0 to 1."""
    some = picture[::_STATISTICS_STRIDE, ::_STATISTICS_STRIDE].astype(np.float32)
    return some.transpose(2, 0, 1) / 255 if picture.ndim == 3 else some[None]


def _statistics(values: NDArray[Any]) -> dict[str, Any]:
    """Return the statistics of rows of numbers, or of pictures in the shape (channels, 1, 1)."""
    axes = (0, 2, 3) if values.ndim == 4 else (0,)
    precise = values.astype(np.float64) if values.dtype.kind == "f" else values
    found = {
        name: getattr(precise, name)(axes, keepdims=True)[0].tolist()
        for name in ("min", "max", "mean", "std")
    }
    return found | {"count": [len(values)]}


def _schema(features: Features) -> Any:
    """Return the Parquet schema, with the metadata that makes `datasets` decode the pictures."""
    types: dict[str, Any] = {}
    described: dict[str, Any] = {}
    for key, feature in features.items():
        dtype, (length, *_) = feature["dtype"], feature["shape"]
        value = {"dtype": dtype, "_type": "Value"}
        if dtype == "image":
            types[key], described[key] = _PICTURE, {"_type": "Image"}
        elif length == 1:
            types[key], described[key] = pa.type_for_alias(dtype), value
        else:
            types[key] = pa.list_(pa.type_for_alias(dtype), length)
            described[key] = {"feature": value, "length": length, "_type": "Sequence"}
    return pa.schema(types, {"huggingface": json.dumps({"info": {"features": described}})})
