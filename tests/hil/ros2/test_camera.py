"""A real camera in place of the twin's: its geometry, and what happens when it stalls."""

import itertools
import math
import threading
import time
from types import SimpleNamespace

import numpy as np
import PIL.Image
import pytest

from skytwin import SkyTwinError
from skytwin_core.geometry.camera import Intrinsics
from skytwin_hil.flight.cameras import ros2
from skytwin_hil.ros2.images import decoded, fitted, lens_of
from skytwin_hil.ros2.node import Subscription
from tests.fakes.ros2.bench import Bench, message_of
from tests.hil.vehicles.aircraft import corner_task, following, texts
from tests.hil.vehicles.px4.conftest import yard

__all__ = ["yard"]

WIDE = {"topic": "/camera/image_raw", "fov_deg": 100, "stale_s": 0.05}


def image_of(pixels, encoding="rgb8", padding=0, **fields):
    rows = np.pad(pixels.astype(np.uint8).reshape(len(pixels), -1), [(0, 0), (0, padding)])
    height, width = pixels.shape[:2]
    layout = {"height": height, "width": width, "step": rows.shape[1], "encoding": encoding}
    return message_of(layout | {"data": rows.tobytes()} | fields)


@pytest.mark.parametrize(
    ("encoding", "pixel", "rgb"),
    [
        ("rgb8", (1, 2, 3), (1, 2, 3)),
        ("bgr8", (1, 2, 3), (3, 2, 1)),
        ("rgba8", (1, 2, 3, 9), (1, 2, 3)),
        ("bgra8", (1, 2, 3, 9), (3, 2, 1)),
        ("mono8", (7,), (7, 7, 7)),
    ],
)
def test_each_encoding_becomes_rgb_whatever_pads_its_rows(encoding, pixel, rgb):
    picture = decoded(image_of(np.tile(pixel, (2, 5, 1)), encoding, padding=3), "/eye")
    assert np.array_equal(picture, np.tile(rgb, (2, 5, 1)))


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"encoding": "h264"}, "`h264`"),
        ({"width": 0}, "do not fit"),
        ({"height": 9}, "fewer bytes"),
    ],
)
def test_a_picture_that_cannot_be_read_is_explained(fields, words):
    with pytest.raises(SkyTwinError, match=f"/eye: .*{words}"):
        decoded(image_of(np.zeros((2, 2, 3)), **fields), "/eye")


def test_a_direction_lands_on_the_pixel_that_the_interfaces_lens_gives_it():
    """The calibration is off centre, and for pictures of twice the size that come."""
    right, down = math.tan(math.radians(20)), math.tan(math.radians(-10))
    p = [800.0, 0, 1000, 0, 0, 820, 500, 0, 0, 0, 1, 0]
    info = SimpleNamespace(width=1920, height=1080, p=p)
    column, row = (1000.5 + 800 * right) / 2, (500.5 + 820 * down) / 2
    v, u = np.mgrid[:540, :960] + 0.5
    spot = PIL.Image.fromarray(np.uint8(255 * np.exp(-((u - column) ** 2 + (v - row) ** 2) / 200)))
    seen = fitted(spot, lens_of(info, spot.size, "/info"), Intrinsics.from_fov(200, 150, 60))
    centre = [np.average(axis + 0.5, weights=seen) for axis in np.mgrid[:150, :200]]
    focal = 100 / math.tan(math.radians(30))
    assert centre == pytest.approx((75 + focal * down, 100 + focal * right), abs=0.1)


def test_what_a_narrow_camera_does_not_see_is_black():
    white = PIL.Image.new("RGB", (100, 100), "white")
    wide = Intrinsics(40, 40, 20, 20, 20, 20)
    seen = fitted(white, Intrinsics(100, 100, 100, 100, 50, 50), wide)
    assert (seen[12:28, 12:28] == 255).all()
    assert not seen[:9].any()


class Camera:
    """A node with a camera on it. Its pictures are green, and their red counts them."""

    def __init__(self):
        self.trouble, self._is_open = None, True

    def subscribe(self, name, type_name, callback=None, depth=10):
        topic = Subscription(name, type_name)
        if callback:
            threading.Thread(target=self._publish, args=(topic, callback), daemon=True).start()
        return topic

    def _publish(self, topic, callback):
        red = stamp = 0
        for number in itertools.takewhile(lambda _: self._is_open, itertools.count(1)):
            red = red if self.trouble == "same pixels" else number % 256
            stamp = stamp if self.trouble == "same stamp" else number
            if self.trouble != "silent":
                topic.heard_s = time.monotonic()
                header = {"stamp": {"sec": stamp, "nanosec": 0}}
                callback(image_of(np.tile((red, 200, 0), (48, 64, 1)), header=header))
            time.sleep(0.005)

    def why_silent(self, topic, silent_s):
        return f"Nothing arrived on {topic.name}."

    def close(self):
        self._is_open = False


@pytest.fixture
def bench(yard, tmp_path, monkeypatch):
    bench = Bench("dji", yard, tmp_path, monkeypatch)
    bench.camera = Camera()
    monkeypatch.setattr(ros2, "Node", lambda name, namespace: bench.camera)
    return bench


def test_the_policy_gets_the_real_picture_and_the_episode_the_twins_beside_it(bench):
    policy = following(task := corner_task(side_m=2))
    episode, result = bench.fly(task, policy, settings={"camera": WIDE}, frames="all")
    assert result.success
    real = [frame for frame in episode.frames if frame.camera == "eye"]
    twins = [frame for frame in episode.frames if frame.camera == "eye_twin"]
    assert [frame.t_s for frame in real] == [frame.t_s for frame in twins]
    for observation, frame, twin in zip(policy.seen, real, twins, strict=True):
        assert list(observation.images) == ["eye"]
        assert np.array_equal(observation.images["eye"], frame.load())
        assert (frame.load()[..., 1:] == (200, 0)).all()
        assert twin.load().shape == (24, 32, 3)
        assert twin.load()[..., 2].any()
    assert bench.stand_in.gimbal_pitch_rad == pytest.approx(math.radians(45))


@pytest.mark.parametrize(
    ("trouble", "words"),
    [("silent", "Nothing arrived"), ("same pixels", "is frozen"), ("same stamp", "is frozen")],
)
def test_a_camera_that_stalls_ends_the_flight_before_the_policy_sees_an_old_picture(
    bench, trouble, words
):
    policy = following(corner_task())
    act = policy.act

    def act_and_stall(observation):
        if observation.step == 2:
            bench.camera.trouble = trouble
            time.sleep(0.3)
        return act(observation)

    policy.act = act_and_stall
    settings = {"camera": WIDE, "safety": {"lost_s": 1.0, "late_s": 60}}
    episode, result = bench.fly(policy=policy, settings=settings)
    assert [observation.step for observation in policy.seen] == [0, 1, 2]
    assert (result.diagnosis.cause, result.diagnosis.layer) == ("link_lost", "link")
    assert words in texts(episode, "link_lost")[0]
    assert bench.operator.asked == ["arm", "land"]


@pytest.mark.parametrize(
    ("trouble", "settings", "words"),
    [
        ("silent", {}, "Nothing arrived on /camera/image_raw"),
        (None, {"fov_deg": None}, "/camera/camera_info. If the camera has none, set `fov_deg`"),
        (None, {"fov_deg": 60}, "sees 60° × 47°, and the interface's camera `eye` sees 74° × 59°"),
        (None, {"replaces": "nose"}, "which has: eye"),
    ],
)
def test_the_camera_is_tried_before_anything_is_armed(bench, trouble, settings, words):
    bench.camera.trouble = trouble
    with pytest.raises(SkyTwinError, match=words):
        bench.fly(settings={"camera": WIDE | settings, "connect_s": 1})
    assert not bench.operator.asked
