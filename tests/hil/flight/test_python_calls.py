import sys
import time
import warnings
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from skytwin.api.flying import fly, make_env
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.flight.options import vehicle_config
from skytwin_hil.flight.resolve import FlightRequest
from skytwin_hil.interfaces.native import Stop, Waypoint
from skytwin_hil.policies.expert import Expert
from skytwin_hil.vehicles import airframe
from skytwin_replay.episode.config import FlightOptions
from skytwin_replay.episode.mcap.reader import read_recording
from skytwin_replay.episode.scene_resolver import SceneResolver
from skytwin_viewer.model.episode.answers import reply_text
from tests.support.scenes.yard import TINY, arc_task, flown, playing, search_task

SMALL = {"kind": "native", **TINY.settings}
GUSTY = {"kind": "quadrotor", "pacing": "stream", "wind": {"speed_m_s": 3, "gust_m_s": 1}}
BLIND = {"kind": "native", "cameras": []}


def write_town(folder):
    marks = [("shed", [0, 0, 3]), ("Brücke 橋", [90, 0, 3])]
    tables = [f'[[landmarks]]\nname = "{name}"\nposition_m = {at}\n' for name, at in marks]
    (folder / "scene.toml").write_text('format = 1\nname = "town"\n' + "".join(tables), "utf-8")
    return folder


def test_the_same_seed_gives_the_same_episode(yard, tmp_path):
    results = [
        fly(yard.source, "landing", out=tmp_path, vehicle=GUSTY, interface=SMALL, seed=seed)
        for seed in (5, 5, 6)
    ]
    first, second, other = (read_recording(tmp_path / f"{result.name}.mcap") for result in results)
    assert all(result.success for result in results)
    assert np.array_equal(first.true.positions_m, second.true.positions_m)
    assert (first.decisions, first.settings) == (second.decisions, second.settings)
    assert np.array_equal(first.frames[-1].load(), second.frames[-1].load())
    assert not np.array_equal(first.true.positions_m[0], other.true.positions_m[0])


def test_a_users_object_chooses_its_interface_by_its_method(yard, path, tmp_path):
    class Hover:
        def infer(self, observation):
            return {"actions": np.zeros((20, 4))}

    flown(path, yard, arc_task(12), playing([Stop()]))
    result = fly(yard.source, path, Hover(), out=tmp_path / "out")
    spec = read_recording(tmp_path / "out/flight.mcap").settings["spec"]
    assert (result.success, result.diagnosis.cause) == (False, "never_moved")
    assert spec["interface"]["kind"] == "huge-bench"
    assert spec["policy"]["settings"]["name"].endswith("Hover")


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"seed": -1}, "`seed` is not valid"),
        ({"vehicle": "px5"}, "kinematic, quadrotor"),
        ({"vehicle": {"kind": "quadrotor", "wnd": 1}}, "The vehicle: `wnd` is not"),
        ({"interface": {"depth": True}}, "`kind` must be one of"),
        ({"policy": object()}, "no method `act"),
    ],
)
def test_a_bad_argument_is_named_and_leaves_no_file(yard, tmp_path, options, complaint):
    with pytest.raises(SkyTwinError, match=complaint):
        fly(yard.source, "landing", out=tmp_path, **options)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.usefixtures("no_warnings")
@pytest.mark.parametrize(
    ("task", "interface"),
    [
        ("landing", SMALL | {"depth": True}),
        ("landing", "huge-bench"),
        ("semantic-goal", {"kind": "aerialdojo", "cameras": ["3"]}),
    ],
    ids=["native", "huge-bench", "aerialdojo"],
)
def test_gymnasiums_checker_passes(yard, task, interface):
    # The checker would rather have actions between -1 and 1 than in metres.
    warnings.filterwarnings("ignore", ".*symmetric and normalized")
    with make_env(yard.source, task, interface=interface) as env:
        check_env(env, skip_render_check=True)


@pytest.mark.parametrize(
    ("actions", "reward", "ending"),
    [([0] * 6 + [1] * 3 + [7], 1, "stop"), ([7], 0, "stop"), ([5] * 12, 0, "budget")],
)
def test_only_a_successful_end_is_rewarded(yard, path, actions, reward, ending):
    flown(path, yard, search_task(budget=12), playing([Stop()]))
    with make_env(yard.source, path, interface={"kind": "aerialdojo", "cameras": []}) as env:
        assert env.reset()[1]["task"]["goal_true_name"] == "barrel"
        *before, (seen, *end, info) = [env.step(np.int64(action)) for action in actions]
        assert all(step[1:4] == (0, False, False) for step in before)
        assert (end, info["ending"]) == ([reward, ending == "stop", ending == "budget"], ending)
        assert seen in env.observation_space
        with pytest.raises(SkyTwinError, match="reset"):
            env.step(0)


def test_an_environment_records_the_task_that_fly_gives_that_seed(yard, tmp_path):
    with make_env(yard.source, "landing", interface=SMALL, out=tmp_path) as env:
        start_m = env.reset(seed=3)[0]["position_m"]
        assert env.step(np.array([5, 0, 0, 0, 0]))[0]["position_m"] - start_m == pytest.approx(
            [1, 0, 0]
        )
        env.step(Waypoint(start_m, 0))
        env.step(np.array([5, 0, 0, 0, 1]))
    fly(yard.source, "landing", Expert(), out=tmp_path, interface=SMALL, seed=3)
    ours, theirs = (read_recording(tmp_path / f"landing-3{n}.mcap") for n in ("", "-2"))
    assert (ours.ending, len(ours.frames)) == ("stop", 3)
    assert np.array_equal(ours.task.route.positions_m, theirs.task.route.positions_m)


def test_resets_options_set_one_episodes_task_or_are_refused_by_name(tmp_path):
    with make_env(write_town(tmp_path), "landing", interface=BLIND, target="shed") as env:
        assert "Brücke 橋" in env.reset(options={"target": "Brücke 橋"})[0]["instruction"]
        assert "shed" in env.reset()[0]["instruction"]
        for options, says in [({"start": 1}, "`start`"), ({"length": "long"}, "no length")]:
            with pytest.raises(SkyTwinError, match=says):
                env.reset(options=options)
        assert env.step(np.zeros(5))[2:4] == (False, False)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_instructions_survive_a_vector_environments_shared_memory(tmp_path):
    scene, names = write_town(tmp_path), ("shed", "Brücke 橋")
    makers = [partial(make_env, scene, "landing", interface=BLIND, target=name) for name in names]
    with closing(AsyncVectorEnv(makers)) as apart, closing(SyncVectorEnv(makers)) as together:
        first = apart.reset(seed=1)[0]["instruction"]
        assert apart.step(np.zeros((2, 5)))[0]["instruction"] == first
        swapped = apart.reset(seed=1, options={"target": "shed"})[0]["instruction"]
        assert first == together.reset(seed=1)[0]["instruction"]
    assert [names[1] in text for text in first + swapped] == [False, True, False, False]


def test_keys_beside_the_actions_are_kept_and_shown(yard, path, tmp_path):
    loop = []
    loop.append(loop)
    beside = {
        "reasoning": "Left of the shed.",
        "value": np.float32(0.5),
        "scores": {1: np.array([1.0, np.nan])},
        "attention": np.zeros((100, 100), np.float32),
        "loop": loop,
    }
    flown(path, yard, arc_task(4), playing([Stop()]))
    reply = {"actions": np.zeros((20, 4)), **beside}
    result = fly(yard.source, path, lambda seen: reply, out=tmp_path / "a", interface="huge-bench")
    (decision,) = read_recording(Path(result.path)).decisions
    assert list(decision.extras) == list(beside)
    assert (decision.extras["value"], decision.extras["scores"]) == (0.5, {"1": [1.0, "NaN"]})
    assert "float32 array of the shape (100, 100)" in decision.extras["attention"]
    shown = reply_text(replace(decision, reply="<think>" + "Hmm. " * 9000 + "</think>moveup"))
    assert "</think>moveup\nreasoning: Left of the shed.\nvalue: 0.5" in shown
    assert len(shown) <= 4000


def test_without_gymnasium_the_error_says_how_to_install_it(yard, monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnasium", None)
    with pytest.raises(SkyTwinError, match=r"pip install .*\[gym\]"):
        make_env(yard.source, "landing")


@pytest.mark.parametrize(("warm_up_s", "cause"), [(None, "policy_stall"), (30, "never_moved")])
def test_a_timeout_bounds_the_warm_up_unless_that_has_its_own(yard, tmp_path, warm_up_s, cause):
    class Slow:
        def reset(self):
            time.sleep(0.7)

        def act(self, observation):
            return Stop()

    limits = {"timeout_s": 0.4, "warm_up_s": warm_up_s}
    result = fly(yard.source, "landing", Slow, out=tmp_path, interface=SMALL, **limits)
    assert result.diagnosis.cause == cause


def test_an_error_that_quotes_a_key_is_recorded_without_it(yard, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_KEY", "open-sesame")
    (tmp_path / "leaky.py").write_text("def act(seen, key): raise OSError(f'403 for ?key={key}')")
    file = tmp_path / "leaky.toml"
    file.write_text('kind = "python"\nobject = "leaky.py:act"\narguments.key.env = "MY_KEY"')
    result = fly(yard.source, "landing", file, out=tmp_path, interface=SMALL)
    assert "403 for ?key=$MY_KEY" in result.diagnosis.summary


def test_a_users_airframe_is_kept_as_figures_and_not_as_a_path():
    file = Path(airframe.__file__).with_name("airframes") / "iris.toml"
    part = vehicle_config({"kind": "quadrotor", "airframe": str(file)})
    assert part.settings["airframe"]["mass_kg"] == 1.5


def test_a_limit_is_refused_for_a_generated_task(yard):
    request = FlightRequest("landing", SceneResolver(yard.source), FlightOptions())
    with pytest.raises(SkyTwinError, match="another --seed"):
        next(request.resolve_all(limit=3))
