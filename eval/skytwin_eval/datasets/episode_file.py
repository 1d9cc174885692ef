"""One episode as a Parquet file, with its pictures embedded as Hugging Face's `datasets` does."""

import io
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from skytwin_core.files.png import png_bytes
from skytwin_core.geometry.transforms import wrap
from skytwin_eval.datasets.config import VIEWS_DEG, DatasetConfig
from skytwin_eval.datasets.observations import Step

FPS = 5
Features = dict[str, dict[str, Any]]

_GROUP_ROWS = 100
_STATISTICS_STRIDE = 8
"""LeRobot too takes a picture's statistics from a sample."""
_PICTURE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])


@dataclass(frozen=True)
class EpisodeLocation:
    """Where an episode lies in its dataset."""

    episode_index: int
    first_index: int
    task_index: int
    env_id: str


def features_of(config: DatasetConfig) -> Features:
    """Return the dataset's columns: HUGE-Bench's, then the optional ones, then LeRobot's own."""
    picture = {"dtype": "image", "shape": [256, 256, 3], "names": ["height", "width", "channel"]}
    # LeRobot knows only metres and millimetres, and 16 bits of millimetres end at 65 m.
    depth = picture | {"shape": [256, 256, 1], "info": {"is_depth_map": True, "depth_unit": "m"}}
    counters = ("frame_index", "episode_index", "index", "task_index")
    return {
        "image": picture,
        "first_image": picture,
        "state": {"dtype": "float32", "shape": [4], "names": ["x", "y", "z", "yaw_rad"]},
        "actions": {"dtype": "float32", "shape": [4], "names": ["dx", "dy", "dz", "dyaw"]},
        "env_id": {"dtype": "string", "shape": [1], "names": None},
        **({"depth": depth} if config.depth else {}),
        **{f"image_{view}": picture for view in VIEWS_DEG if view in config.views},
        "timestamp": {"dtype": "float32", "shape": [1], "names": None},
        **{name: {"dtype": "int64", "shape": [1], "names": None} for name in counters},
    }


def write_episode(
    path: Path, features: Features, location: EpisodeLocation, rows: Iterable[Step]
) -> dict[str, Any]:
    """Write one episode, and return each feature's statistics.

    It writes a few rows at a time, so that memory does not grow.
    """
    samples: dict[str, list[Any]] = defaultdict(list)
    records, schema = _records(rows, location, samples), _schema(features)
    path.parent.mkdir(parents=True, exist_ok=True)
    with pq.ParquetWriter(path, schema) as writer:
        while group := list(islice(records, _GROUP_ROWS)):
            writer.write_table(pa.Table.from_pylist(group, schema))
    return {key: _statistics(np.array(values)) for key, values in samples.items()}


def _records(
    rows: Iterable[Step], location: EpisodeLocation, samples: dict[str, list[Any]]
) -> Iterator[dict[str, Any]]:
    """Yield the file's rows, and add to `samples` what the statistics need."""
    for step, (row, following) in enumerate(pairwise(chain(rows, [None]))):
        assert row is not None
        state = row["state"]
        numbers: dict[str, Any] = {
            "state": state,
            "actions": _action(state, following["state"] if following else state),
            "timestamp": step / FPS,
            "frame_index": step,
            "episode_index": location.episode_index,
            "index": location.first_index + step,
            "task_index": location.task_index,
        }
        pictures = {key: value for key, value in row.items() if key != "state"}
        cells = {key: _cell(picture, step) for key, picture in pictures.items()}
        if step == 0:
            first_cell, first_sample = cells["image"], _sample(pictures["image"])
        for key, value in numbers.items():
            samples[key].append(np.atleast_1d(value))
        if step % _STATISTICS_STRIDE == 0:
            samples["first_image"].append(first_sample)
            for key, picture in pictures.items():
                samples[key].append(_sample(picture))
        yield numbers | cells | {"first_image": first_cell, "env_id": location.env_id}


def _action(state: NDArray[Any], following: NDArray[Any]) -> NDArray[np.float32]:
    """Return the next state minus this one, in the scene frame, with the angle wrapped."""
    delta = following.astype(np.float64) - state
    return np.array([*delta[:3], wrap(float(delta[3]))], np.float32)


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
