"""Small datasets in LeRobot's layouts. Each picture is one colour, which says whose it is."""

import io
import json
from dataclasses import dataclass, field

import av
import numpy as np
import PIL.Image
import pyarrow as pa
import pyarrow.parquet as pq

FPS = 5
PATHS = {
    "v2": (
        "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
        "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4",
    ),
    "v3": (
        "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
        "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4",
    ),
}
FIRST_IMAGE = 14
"""The step that `first_image` shows, so that it can be told from step 0's own picture."""


@dataclass
class Demonstration:
    states: np.ndarray
    instruction: str = "Fly on."
    scene: str = "1_office"
    index: int | None = None
    listed: dict = field(default_factory=dict)
    lost_frames: int = 0


def line(length, start=(0, 0, 30), step=(1, 0, 0), angle=np.pi / 2):
    positions = np.array(start) + np.arange(length)[:, None] * np.array(step)
    return np.column_stack([positions, np.full(length, angle)]).astype(np.float32)


def picture(episode, step):
    return np.full((64, 64, 3), (20 + episode % 5 * 50, 15 + step % 15 * 16, 128), np.uint8)


def whose(image):
    """The episode and step of a picture, even after lossy coding."""
    red, green, _ = image.mean(axis=(0, 1))
    return round((red - 20) / 50), round((green - 15) / 16)


def embedded(image):
    file = io.BytesIO()
    PIL.Image.fromarray(image).save(file, "PNG")
    return {"bytes": file.getvalue(), "path": "frame.png"}


def write_dataset(root, demonstrations, version="v2.1", codec=None, names=None):
    """HUGE-Bench's features; or, given the state's `names`, LeRobot's usual ones."""
    state, camera = (
        ("observation.state", "observation.images.nose") if names else ("state", "image")
    )
    features = {
        state: {"dtype": "float32", "names": names or ["x", "y", "z", "yaw_rad"]},
        camera: {"dtype": "video" if codec else "image", "shape": [64, 64, 3]},
    }
    if not names:
        features["env_id"] = {"dtype": "string", "shape": [1]}
    if not names and not codec:
        features["first_image"] = features[camera]
    data_path, video_path = PATHS[version[:2]]
    info = {"codebase_version": version, "fps": FPS, "features": features, "chunks_size": 1000}
    info |= {"data_path": data_path, "video_path": video_path if codec else None}
    info["total_episodes"] = len(demonstrations)
    _made(root / "meta/info.json").write_text(json.dumps(info))

    records, tables, clips = [], [], []
    for number, shown in enumerate(demonstrations):
        index, length = number if shown.index is None else shown.index, len(shown.states)
        records.append({"episode_index": index, "tasks": [shown.instruction], "length": length})
        records[-1] |= shown.listed
        tables.append(_table(index, shown, features, state))
        clips.append([picture(index, step) for step in range(length - shown.lost_frames)])
    write = _write_v3 if version == "v3.0" else _write_v2
    write(root, records, tables, clips, camera, codec)
    return root


def _table(index, shown, features, state):
    steps = range(len(shown.states))
    columns = {
        state: pa.array(shown.states.tolist(), pa.list_(pa.float32(), shown.states.shape[1])),
        "timestamp": pa.array([step / FPS for step in steps], pa.float32()),
        "frame_index": list(steps),
        "episode_index": [index] * len(steps),
    }
    if "env_id" in features:
        columns["env_id"] = [shown.scene] * len(steps)
    for key in (key for key, feature in features.items() if feature["dtype"] == "image"):
        cycle = [FIRST_IMAGE] if key == "first_image" else range(15)
        cells = [embedded(picture(index, step)) for step in cycle]
        columns[key] = [cells[step % len(cells)] for step in steps]
    return pa.table(columns)


def _write_v2(root, records, tables, clips, camera, codec):
    (root / "meta/episodes.jsonl").write_text("".join(json.dumps(r) + "\n" for r in records))
    for record, table, clip in zip(records, tables, clips, strict=True):
        index = record["episode_index"]
        chunk, name = f"chunk-{index // 1000:03d}", f"episode_{index:06d}"
        pq.write_table(table, _made(root / "data" / chunk / f"{name}.parquet"), row_group_size=100)
        if codec:
            _write_video(root / "videos" / chunk / camera / f"{name}.mp4", clip, codec)


def _write_v3(root, records, tables, clips, camera, codec):
    """One shared data file, and one shared video with a different number."""
    ends_s = np.cumsum([0, *map(len, clips)]) / FPS
    for number, record in enumerate(records):
        record |= {"data/chunk_index": 0, "data/file_index": 0, "stats/state/min": [0.0]}
        place = {"chunk_index": 0, "file_index": 3}
        place |= {"from_timestamp": ends_s[number], "to_timestamp": ends_s[number + 1]}
        record |= {f"videos/{camera}/{name}": value for name, value in place.items() if codec}
    listing = _made(root / "meta/episodes/chunk-000/file-000.parquet")
    pq.write_table(pa.Table.from_pylist(records), listing)
    data = _made(root / "data/chunk-000/file-000.parquet")
    pq.write_table(pa.concat_tables(tables), data, row_group_size=40)
    if codec:
        images = [image for clip in clips for image in clip]
        _write_video(root / "videos" / camera / "chunk-000/file-003.mp4", images, codec)


def _write_video(path, images, codec):
    with av.open(str(_made(path)), "w") as container:
        stream = container.add_stream(codec, FPS, options={"g": "2", "crf": "20"})
        codec_context = stream.codec_context
        codec_context.width, codec_context.height, codec_context.pix_fmt = 64, 64, "yuv420p"
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
        container.mux(stream.encode())


def _made(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
