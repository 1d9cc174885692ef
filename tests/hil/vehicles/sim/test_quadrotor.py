import math
from pathlib import Path

import numpy as np
import pytest
import tomli
import tomlkit
from scipy.spatial.transform import Rotation

from skytwin_core.geometry.transforms import Pose
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.validation import validated
from skytwin_hil.vehicles.airframe import load_airframe
from skytwin_hil.vehicles.sim.quadrotor import Quadrotor, Settings
from skytwin_hil.vehicles.types import Setpoint

CONFIGS = Path(__file__).parents[4] / "configs" / "vehicles"
AIRFRAMES = ["iris", "matrice-350", "hexarotor", "octorotor"]
IRIS = load_airframe("iris").model_dump(mode="json")


def at(x, y, z, yaw=0.0):
    return Pose.level(np.array([x, y, z]), yaw)


def started(pose=None, seed=0, t_s=0.0, **settings):
    vehicle = Quadrotor(validated(Settings, settings, "the vehicle"), None, seed)
    return vehicle, vehicle.start(pose or at(0, 0, 50), t_s)[-1]


def body_up(sample):
    return Rotation.from_quat(sample.true.wxyz, scalar_first=True).apply([0, 0, 1])


def positions(samples):
    return np.array([sample.true.position_m for sample in samples])


@pytest.mark.parametrize(
    ("airframe", "weight_n", "drag_n"),
    [
        ("iris", 1.5 * 9.80665, 0.25 * 8 + 0.024 * 64),
        ("matrice-350", 6.47 * 9.80665, 0.6 * 8 + 0.043 * 64),
    ],
)
def test_it_starts_at_rest_leaning_into_the_wind_and_stays_there(airframe, weight_n, drag_n):
    pose = at(3, 4, 50, yaw=2.0)
    vehicle, first = started(pose, t_s=7, airframe=airframe, wind={"speed_m_s": 8, "from_deg": 90})
    samples = [first, *vehicle.follow(Setpoint(pose, 5.0))]
    lean = math.atan2(drag_n, weight_n)
    for sample in (first, samples[-1]):
        assert body_up(sample) == pytest.approx([math.sin(lean), 0, math.cos(lean)], abs=1e-6)
        assert sample.true.yaw_rad == pytest.approx(2.0)
    assert np.abs(positions(samples) - pose.position_m).max() < 1e-6
    assert [sample.t_s for sample in samples] == pytest.approx(7 + np.arange(101) * 0.05)


@pytest.mark.parametrize("pacing", ["settle", "stream"])
@pytest.mark.parametrize("airframe", AIRFRAMES)
@pytest.mark.parametrize("leg", [(60, 0, 0), (-20, 20, -25), (5, 0, 40)])
def test_one_long_step_is_flown_straight_and_within_the_limits(airframe, pacing, leg):
    limits, leg = load_airframe(airframe).limits, np.array(leg)
    vehicle, _ = started(at(0, 0, 0), airframe=airframe, pacing=pacing)
    samples = [*vehicle.follow(Setpoint(at(*leg, yaw=3.0), 0.2)), *vehicle.come_to_rest()]
    path, rises = positions(samples), [sample.velocity_m_s[2] for sample in samples]
    nearest = np.clip(path @ leg / (leg @ leg), 0, 1)[:, None] * leg
    assert np.linalg.norm(path - nearest, axis=1).max() < 1
    assert -limits.descent_m_s * 1.05 < min(rises) <= max(rises) < limits.climb_m_s * 1.05
    assert np.degrees(np.arccos([body_up(s)[2] for s in samples])).max() < limits.tilt_deg * 1.05
    assert math.dist(path[-1], leg) <= 0.1
    assert samples[-1].true.yaw_rad == pytest.approx(3.0, abs=math.radians(3))
    assert np.linalg.norm(samples[-1].velocity_m_s) <= 0.1
    assert samples[-1].sent.position_m == pytest.approx(leg, abs=0.1)
    assert not any(sample.events for sample in samples)


@pytest.mark.parametrize("airframe", AIRFRAMES)
def test_a_stream_that_reverses_at_full_speed_stays_in_control(airframe):
    vehicle, _ = started(airframe=airframe, pacing="stream")
    turns = [at(30 * (k % 2), 0, 50, yaw=k * 3.0) for k in range(1, 7)]
    samples = [sample for pose in turns for sample in vehicle.follow(Setpoint(pose, 0.2))]
    assert np.abs(positions(samples)[:, 2] - 50).max() < 1
    assert math.dist(vehicle.come_to_rest()[-1].true.position_m, (0, 0, 50)) <= 0.1


def test_reported_velocity_is_the_slope_of_the_reported_path():
    vehicle, first = started(wind={"gust_m_s": 2})
    samples = [first, *vehicle.follow(Setpoint(at(8, -3, 52), 0.2))]
    slopes = np.gradient(positions(samples), [sample.t_s for sample in samples], axis=0)
    velocities = [sample.velocity_m_s for sample in samples]
    np.testing.assert_allclose(velocities[1:-1], slopes[1:-1], atol=0.02)


def test_the_same_seed_flies_the_same_path_and_another_seed_does_not():
    def path(seed):
        vehicle, _ = started(seed=seed, wind={"speed_m_s": 4, "gust_m_s": 2})
        return positions(vehicle.follow(Setpoint(at(0, 0, 50), 10)))[:200]

    assert np.array_equal(path(1), path(1))
    assert np.abs(path(1) - path(2)).max() > 0.05


def test_a_storm_blows_it_away_and_the_step_still_ends():
    vehicle, _ = started(airframe="matrice-350", wind={"speed_m_s": 35, "from_deg": 270})
    end = vehicle.follow(Setpoint(at(-1, 0, 50), 0.2))[-1]
    assert end.t_s < 11
    assert end.true.position_m[0] > 20
    assert end.events[0].kind == "target_not_reached"


def test_flying_into_the_ground_ends_the_step_with_a_contact():
    vehicle, _ = started(at(0, 0, 3), ground_z_m=0)
    end = vehicle.follow(Setpoint(at(0, 0, -5), 0.2))[-1]
    assert [event.kind for event in end.events] == ["contact"]
    assert end.true.position_m[2] == pytest.approx(0.3, abs=0.05)


@pytest.mark.parametrize("lag_s", [0.005, 0.15])
def test_a_users_airframe_flies_with_no_gains_of_its_own(tmp_path, lag_s):
    own = IRIS | {"mass_kg": 0.4, "inertia_kg_m2": [0.002, 0.003, 0.004], "max_thrust_n": 3}
    own |= {"motor_lag_s": lag_s, "drag_n_s_m": 0.05}
    (tmp_path / "own.toml").write_text(tomlkit.dumps(own))
    for airframe in (str(tmp_path / "own.toml"), own):
        vehicle, _ = started(airframe=airframe)
        end = vehicle.follow(Setpoint(at(3, 2, 51, yaw=1.0), 0.2))[-1]
        assert math.dist(end.true.position_m, (3, 2, 51)) <= 0.3
        assert not end.events


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"pacng": "stream"}, "`pacng` is not a known key"),
        ({"pacing": "fast"}, "`pacing` is not valid"),
        ({"wind": {"speed": 3}}, "`wind.speed` is not a known key"),
        ({"wind": {"from_deg": math.nan}}, "`wind.from_deg` is not valid"),
        ({"airframe": "mavic"}, "Choose from: hexarotor, iris, matrice-350"),
        ({"airframe": "absent.toml"}, "absent.toml: no such file"),
        ({"airframe": IRIS | {"mass_kg": -1}}, "`mass_kg` is not valid"),
        ({"airframe": IRIS | {"mass_kg": 3}}, "hovering takes 100%"),
        ({"airframe": IRIS | {"rotors": [r | {"spin": "cw"} for r in IRIS["rotors"]]}}, "`rotors`"),
    ],
)
def test_a_bad_setting_is_refused_by_name(settings, complaint):
    with pytest.raises(SkyTwinError, match=complaint):
        started(**settings)


def test_the_matrices_drag_balances_its_published_tilt_at_its_published_top_speed():
    _, first = started(airframe="matrice-350", wind={"speed_m_s": 23})
    assert math.degrees(math.acos(body_up(first)[2])) == pytest.approx(30, abs=0.2)


@pytest.mark.parametrize("name", ["quadrotor", "matrice-in-wind"])
def test_the_example_files_fly(name):
    settings = tomli.loads((CONFIGS / f"{name}.toml").read_text())
    assert settings.pop("kind") == "quadrotor"
    assert (Settings(**settings) == Settings()) == (name == "quadrotor")
    vehicle, _ = started(**settings)
    vehicle.follow(Setpoint(at(2, 0, 50), 0.2))
    assert math.dist(vehicle.come_to_rest()[-1].true.position_m, (2, 0, 50)) < 0.3
