"""The ways that a bag is stored, and the pictures in it."""

import io

import numpy as np
import PIL.Image
import pytest
import zstandard

import skytwin
from skytwin_replay.episode.mcap.export import write_episode
from tests.support.files.bags import poses, stamped, write_bag
from tests.support.files.logs import (
    T_S,
    cut,
    enu_m,
    episodes_at,
)

STORAGES = ["ros1", "ros1 bz2", "ros1 lz4", "mcap", "mcap file", "sqlite file", "sqlite message"]


def pictures(encoding="bgr8", t_s=T_S[::50]):
    """Pictures of 2 by 3 pixels in rows of 12 bytes, whose first channel counts them."""

    def fields(row):
        data = np.tile(np.array([row, 100, 200], np.uint8), 8)
        return {"height": 2, "width": 3, "step": 12, "encoding": encoding, "data": data}

    return stamped("sensor_msgs/msg/Image", fields, t_s)


@pytest.mark.parametrize("storage", STORAGES)
def test_every_storage_gives_the_flight_and_what_it_saw(tmp_path, storage):
    topics = {"/odom": poses(), "/front/image_raw": pictures(), "/depth/image": pictures("16UC1")}
    write_bag(tmp_path / "bag", topics, storage)
    (episode,) = episodes_at(tmp_path / "bag")
    assert episode.estimated.positions_m == pytest.approx(enu_m())
    assert episode.finished
    assert [frame.t_s for frame in episode.frames] == pytest.approx(T_S[::50])
    for number, frame in enumerate(episode.frames):
        assert (frame.camera, frame.load().tolist()) == ("front", [[[200, 100, number]] * 3] * 2)


@pytest.mark.parametrize(
    ("encoding", "row", "rgb"),
    [
        ("mono8", [9], (9, 9, 9)),
        ("mono16", [1, 9], (9, 9, 9)),
        ("yuv422", [90, 81, 240, 81], (255, 0, 0)),
        ("yuv422_yuy2", [81, 90, 81, 240], (255, 0, 0)),
        ("bayer_rggb8", [70], (70, 70, 70)),
    ],
)
def test_a_cameras_own_encoding_is_shown(tmp_path, encoding, row, rgb):
    step = 16 * min(len(row), 2)
    fields = {"height": 8, "width": 16, "step": step, "data": np.resize(row, 8 * step)}
    shown = stamped("sensor_msgs/msg/Image", lambda _: fields | {"encoding": encoding}, [5])
    (episode,) = episodes_at(write_bag(tmp_path / "bag", {"/odom": poses(), "/image": shown}))
    assert episode.frames[0].load() == pytest.approx(np.tile(rgb, (8, 16, 1)), abs=3)


def test_compressed_pictures_survive_an_export(tmp_path):
    PIL.Image.new("RGB", (4, 2), (1, 2, 3)).save(png := io.BytesIO(), "PNG")
    fields = {"format": "png", "data": list(png.getvalue())}
    shown = stamped("sensor_msgs/msg/CompressedImage", lambda _: fields, [5])
    file = write_bag(tmp_path / "bag", {"/odom": poses(), "/eye/image/compressed": shown})
    write_episode(tmp_path / "copy.mcap", episodes_at(file)[0])
    (frame,) = skytwin.read_episode(tmp_path / "copy.mcap").frames
    assert (frame.camera, frame.load()[0, 0].tolist()) == ("eye", [1, 2, 3])


@pytest.mark.parametrize("storage", ["ros1", "ros1 lz4"])
def test_a_ros1_bag_opens_without_its_index(tmp_path, storage):
    (episode,) = episodes_at(cut(write_bag(tmp_path / "bag", {"/odom": poses()}, storage), 0.6))
    rows = len(episode.estimated)
    assert 30 < rows < 240
    assert episode.estimated.positions_m == pytest.approx(enu_m()[:rows])
    assert "cut off" in episode.notes[0]


def test_a_compressed_bag_that_swells_past_the_limit_is_refused(tmp_path):
    (tmp_path / "a.db3.zstd").write_bytes(zstandard.compress(b"SQLite format 3\0" + bytes(2**23)))
    with pytest.raises(skytwin.SkyTwinError, match="compressed bag unpacks past the limit"):
        skytwin.score(tmp_path / "a.db3.zstd")
