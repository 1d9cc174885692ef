import runpy
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest

import skytwin
from skytwin_core.files.access import read_toml
from skytwin_hil.interfaces import make_interface
from skytwin_hil.policies import default_interface, policy_config
from skytwin_hil.policies.python.loading import load_object
from tests.conftest import ROOT
from tests.hil.policies.flying import fly_part
from tests.support.scenes.yard import route_task, search_task

SEEKER = ROOT / "examples/seek_colour.toml"
CONFIGS = sorted(ROOT.glob("configs/policies/*.toml"))
slow = pytest.mark.slow


def seek(policy, target, seed, out, **options):
    return skytwin.fly(
        "demo", "semantic-goal", policy, out=out, target=target, seed=seed, length="base", **options
    )


@pytest.mark.parametrize(
    ("target", "seed"),
    [
        ("purple parasol", 0),
        ("yellow kiosk", 4),
        *(
            pytest.param(target, seed, marks=slow)
            for target in ("purple parasol", "orange tent", "yellow kiosk")
            for seed in range(5, 10)
        ),
    ],
)
def test_the_colour_seeker_finds_its_object_in_the_town(tmp_path, target, seed):
    assert seek(SEEKER, target, seed, tmp_path).success


def test_the_colour_seeker_fails_when_it_is_blindfolded(tmp_path):
    act = load_object(f"{SEEKER.with_suffix('.py')}:act")

    def blindfolded(observation):
        return act(replace(observation, images={"eye": np.zeros((256, 256, 3), np.uint8)}))

    interface = read_toml(SEEKER, "example")["interface"] | {"step_budget": 20}
    result = seek(blindfolded, "purple parasol", 0, tmp_path, interface=interface)
    assert (result.success, result.metrics["oracle_success"]) == (False, False)


def test_the_colour_seeker_is_under_thirty_lines():
    assert len(SEEKER.with_suffix(".py").read_text(encoding="utf-8").splitlines()) < 30


def test_the_python_example_flies_the_way_that_it_faces(tmp_path, yard):
    part = policy_config(str(ROOT / "configs/policies/python.toml"))
    west = route_task([(-x, 0, 20) for x in range(11)], yaw_rad=np.pi)
    episode = fly_part(tmp_path / "a.mcap", yard, west, part, default_interface(part))
    np.testing.assert_allclose(episode.flown.positions_m[-1], (-8, 0, 20), atol=1e-4)


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.stem)
def test_each_example_of_settings_loads_with_its_interface(path, yard):
    part = policy_config(str(path))
    interface = default_interface(part)
    task = search_task() if part.kind == "openai" else route_task([(0, 0, 9), (1, 0, 9)])
    assert part.kind == path.stem
    assert make_interface(interface, task, yard).mounts


@slow
def test_the_gymnasium_loop_ends_with_a_verdict(capsys):
    if find_spec("gymnasium") is None:
        pytest.skip("gymnasium is not installed")
    runpy.run_path(ROOT / "examples/gym_loop.py")
    assert capsys.readouterr().out.strip().endswith(".")
