"""Camera faults: what they do to a picture, what is recorded, and who is blamed."""

from dataclasses import replace

import numpy as np
import pytest

from skytwin import SkyTwinError, Stop, Velocity
from skytwin_hil.flight.cameras.damage import damage_of, damage_of_view
from skytwin_hil.flight.options import vehicle_config
from skytwin_hil.flight.runner import result_of, run_episode
from skytwin_replay.episode.config import ComponentConfig
from skytwin_replay.episode.mcap.reader import read_recording
from tests.hil.vehicles.aircraft import following
from tests.hil.vehicles.faults.cases import LINE, veering
from tests.support.scenes.yard import WALL_X_M, Scripted, flight_of, route_task

TO_THE_WALL = route_task([(x, 0, 5) for x in range(13)])
EVERY_FAULT = {"darken_stops": 1, "fog": 0.3, "blur_px": 1, "noise": 0.05, "covered": 0.2}
EVERY_FAULT |= {"tilt_deg": 5, "dropped": 0.4}


def cameras(*names, pitch_deg=0.0):
    eyes = [{"name": name, "width": 64, "height": 48, "pitch_deg": pitch_deg} for name in names]
    return ComponentConfig("native", {"cameras": eyes})


def flight(yard, faults, task=TO_THE_WALL, interface=None, path=None, **spec):
    vehicle = vehicle_config({"kind": "kinematic", "camera": faults})
    return flight_of(yard, task, interface or cameras("eye"), path, vehicle=vehicle, **spec)


def pictures(yard, faults, camera="eye", **options):
    policy = following(TO_THE_WALL)
    run_episode(flight(yard, faults, **options), policy)
    return np.array([seen.images[camera] for seen in policy.seen], dtype=float)


@pytest.fixture(scope="module")
def clean(yard):
    return pictures(yard, {})


def test_each_stop_halves_the_light_from_the_stated_time(yard, clean):
    dark = pictures(yard, {"darken_stops": 2, "from_s": 1})
    assert np.array_equal(dark[:5], clean[:5])
    assert (dark[5:] ** 2.2).sum() / (clean[5:] ** 2.2).sum() == pytest.approx(0.25, abs=0.005)
    assert (pictures(yard, {"brighten_stops": 2}) == 255).mean() > (clean == 255).mean()


def test_fog_follows_beers_law(yard, clean):
    grey, foggy = pictures(yard, {"fog": 1}), pictures(yard, {"fog": 0.9})
    for step in (0, 10):
        middle = step, 24, 32
        left = (foggy[middle] - grey[middle]).sum() / (clean[middle] - grey[middle]).sum()
        assert left == pytest.approx(0.1 ** ((WALL_X_M - step) / 50), abs=0.03)


def test_blur_noise_and_cover_have_their_stated_sizes(yard, clean):
    blurred = pictures(yard, {"blur_px": 2})
    weights = np.exp(-(np.arange(-8, 9) ** 2) / 8)
    weights = np.outer(weights, weights) / weights.sum() ** 2
    for column in range(8, 56):
        around = clean[0, 16:33, column - 8 : column + 9, 0]
        assert blurred[0, 24, column, 0] == pytest.approx((weights * around).sum(), abs=0.6)
    assert np.abs(blurred - clean).max() > 20
    assert np.std(pictures(yard, {"noise": 0.02}) - clean) == pytest.approx(5.1, rel=0.05)
    black = pictures(yard, {"covered": 0.3}).sum(axis=3) == 0
    assert black.mean() == pytest.approx(0.3, abs=0.01)
    assert (black == black[0]).all()


def test_a_tilted_mount_sees_what_a_lower_one_does(yard):
    lower = pictures(yard, {}, interface=cameras("eye", pitch_deg=-20))
    assert np.array_equal(pictures(yard, {"tilt_deg": 20}), lower)


def test_a_dropped_frame_is_the_one_before_it_again(yard, clean):
    seen = pictures(yard, {"dropped": 0.5})
    fresh = [np.array_equal(a, b) for a, b in zip(seen, clean, strict=True)]
    assert 2 < sum(fresh) < 11
    assert all(np.array_equal(seen[k], seen[k - 1]) for k in range(12) if not fresh[k])


def test_only_the_named_cameras_have_the_faults(yard, clean):
    faults, both = EVERY_FAULT | {"names": ["other"]}, cameras("eye", "other")
    assert np.array_equal(pictures(yard, faults, interface=both), clean)
    assert not np.array_equal(pictures(yard, faults, "other", interface=both), clean)
    with pytest.raises(SkyTwinError, match=r"`camera.names` has `other`.*: eye"):
        pictures(yard, faults)


def test_pictures_depend_on_the_seed_and_not_on_what_is_recorded(yard, tmp_path):
    recorded = pictures(yard, EVERY_FAULT, seed=1, path=tmp_path / "flight.mcap")
    assert np.array_equal(recorded, pictures(yard, EVERY_FAULT, seed=1))
    assert not np.array_equal(recorded, pictures(yard, EVERY_FAULT, seed=2))


def test_the_recorded_frames_are_those_that_the_policy_got(yard, tmp_path, clean):
    got = pictures(yard, EVERY_FAULT, path=tmp_path / "flight.mcap")
    frames = np.array([frame.load() for frame in read_recording(tmp_path / "flight.mcap").frames])
    assert np.array_equal(frames, got)
    assert np.abs(frames - clean).mean() > 20


def by_sight(clean):
    """A policy that flies on while it recognises what it sees."""

    def answer(seen):
        is_known = np.abs(seen.images["eye"] - clean[seen.step]).max() < 30
        return Velocity((5, 0, 0)) if is_known else Stop()

    return Scripted(answer)


def looking(policy):
    return Scripted(lambda seen: seen.images["eye"] is not None and policy.act(seen))


def diagnosis_of(yard, faults, task, policy, folder):
    flown = flight(yard, faults, task, path=folder / "flight.mcap", frames="read")
    run_episode(flown, policy)
    return result_of(flown).diagnosis


@pytest.mark.parametrize(
    "fault",
    [
        {"darken_stops": 8},
        {"brighten_stops": 8},
        {"fog": 0.999},
        {"blur_px": 40},
        {"noise": 0.8},
        {"covered": 0.95},
        {"tilt_deg": 70},
        {"covered": 1, "from_s": 0.2},
    ],
    ids=str,
)
def test_a_policy_that_was_blinded_is_not_blamed(yard, tmp_path, clean, fault):
    diagnosis = diagnosis_of(yard, fault, TO_THE_WALL, by_sight(clean), tmp_path)
    assert diagnosis.layer == "camera", diagnosis


def test_a_lesser_fault_is_blamed_only_if_the_failure_follows_it_closely(yard, tmp_path):
    task = route_task([(x, 0, 5) for x in range(-20, 13)])
    policy = following(task)
    run_episode(flight(yard, {}, task), policy)
    clean = np.array([seen.images["eye"] for seen in policy.seen], dtype=float)
    for name, fault, layer in (
        ("late", {"darken_stops": 1, "from_s": 4}, "camera"),
        ("dropped", {"dropped": 1, "from_s": 4}, "camera"),
        ("throughout", {"darken_stops": 1}, None),
    ):
        diagnosis = diagnosis_of(yard, fault, task, by_sight(clean), tmp_path / name)
        assert (diagnosis.cause != "none", diagnosis.layer) == (True, layer), diagnosis


@pytest.mark.parametrize(
    ("fault", "looks"),
    [({"covered": 1}, False), ({"noise": 0.01}, True), ({"covered": 1, "from_s": 12}, True)],
    ids=["never looked at", "slight", "after the error"],
)
def test_a_fault_that_cannot_have_misled_a_policy_is_no_excuse(yard, tmp_path, fault, looks):
    policy = looking(veering()) if looks else veering()
    assert diagnosis_of(yard, fault, LINE, policy, tmp_path).layer == "policy"


def test_fog_is_refused_where_nothing_gives_distances(yard):
    with pytest.raises(SkyTwinError, match=r"`camera.fog`.*mesh"):
        flight(replace(yard, mesh_path=None), {"fog": 0.5})


def test_a_small_shift_of_a_detailed_picture_does_not_ruin_it():
    detail = np.random.default_rng(0).integers(0, 200, (96, 128, 3))
    picture = (detail + np.linspace(0, 55, 96)[:, None, None]).astype(np.uint8)
    assert damage_of(picture[2:], picture[:-2]) == "frames_ruined"
    assert damage_of_view(picture[2:], picture[:-2]) == "frames_altered"
    assert damage_of_view(picture, picture[::-1]) == "frames_ruined"
