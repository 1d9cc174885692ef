import sys
from textwrap import dedent

import numpy as np
import pytest

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.policies import adapt, default_interface, make_policy, policy_config
from skytwin_replay.episode.config import ComponentConfig
from tests.hil.policies.flying import AERIALDOJO, HUGE_BENCH, fly_part
from tests.support.scenes.yard import route_task, search_task

NAVIGATOR = """
    from AerialDojo.policies import NavigationPolicy, PolicyAction, PolicyFactory

    @PolicyFactory.register("mine", aliases=("my",))
    class Mine(NavigationPolicy):
        def __init__(self, moves):
            self.moves = moves

        def reset(self, observation):
            self.last_step = observation["step"] + self.moves

        def forward(self, observation):
            self.last_raw_response = f"thought {observation['step']}"
            going = observation["step"] < self.last_step
            return PolicyAction.MoveLeft if going else PolicyAction.Stop
"""


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(dedent(text).lstrip())
    return path


def answer_of(target, observation=None):
    policy = make_policy(policy_config(target), "native")
    policy.start(observation, None)
    return policy.act(observation).action


def test_a_class_with_infer_flies_huge_bench_and_is_asked_nothing_extra(tmp_path, yard):
    file = write(
        tmp_path / "counter.py",
        """
        class Counter:
            def reset(self):
                self.calls = 0

            def infer(self, observation):
                self.calls += 1
                return {"actions": [0, self.calls, 0, 0]}
        """,
    )
    part, task = policy_config(f"{file}:Counter"), route_task([(0, y, 20) for y in range(4)])
    assert default_interface(part) == HUGE_BENCH
    episode = fly_part(tmp_path / "a.mcap", yard, task, part, HUGE_BENCH)
    assert episode.flown.positions_m[:, 1].tolist() == [0, 1, 3, 6]


def test_a_navigation_policy_flies_as_it_is_without_aerialdojo(tmp_path, yard):
    file = write(tmp_path / "mine.py", NAVIGATOR)
    part = ComponentConfig("python", {"object": f"{file}:Mine", "arguments": {"moves": 2}})
    assert default_interface(part).kind == "aerialdojo"
    episode = fly_part(tmp_path / "a.mcap", yard, search_task(), part, AERIALDOJO)
    assert episode.ending == "stop"
    np.testing.assert_allclose(episode.flown.positions_m[-1], (0, 2, 3), atol=1e-9)
    assert [d.reply for d in episode.decisions] == ["thought 0", "thought 1", "thought 2"]


def test_aerialdojos_own_policies_load_without_its_simulator(tmp_path):
    write(tmp_path / "AerialDojo/__init__.py", "import its_absent_simulator")
    write(tmp_path / "AerialDojo/policies.py", "def act(observation): return 'theirs'")
    sys.path.insert(0, str(tmp_path))
    assert answer_of("AerialDojo.policies:act") == "theirs"


@pytest.mark.parametrize("name", ["Steady", "steady", "act", "build", "steady.act"])
def test_a_class_an_object_a_function_and_a_factory_all_serve(tmp_path, name):
    file = write(
        tmp_path / "forms.py",
        """
        class Steady:
            def act(self, observation):
                return observation + 1

        steady = Steady()

        def act(observation):
            return observation + 1

        def build(speed=1):
            return Steady()
        """,
    )
    assert answer_of(f"{file}:{name}", 1) == 2


@pytest.mark.parametrize("place", ["my work/p.py", "C:/été/my-policy.v2.py", "a/json.py"])
def test_a_file_with_neighbours_and_dataclasses_loads_wherever_it_is(tmp_path, place):
    file = write(
        tmp_path / place,
        """
        from __future__ import annotations
        from dataclasses import dataclass
        import tuning

        @dataclass
        class Mine:
            gain: int = tuning.GAIN

            def act(self, observation):
                return self.gain

        if __name__ == "__main__":
            raise SystemExit("ran as a script")
        """,
    )
    write(file.parent / "tuning.py", "GAIN = 7")
    assert answer_of(f"{file}:Mine") == 7
    assert hasattr(sys.modules["json"], "dumps")


def test_a_file_in_a_package_may_import_relatively(tmp_path):
    write(tmp_path / "lab/__init__.py", "")
    write(tmp_path / "lab/tuning.py", "GAIN = 7")
    file = write(tmp_path / "lab/p.py", "from .tuning import GAIN\nact = lambda _: GAIN")
    assert answer_of(f"{file}:act") == 7


def test_two_files_of_one_name_stay_apart(tmp_path):
    files = [write(tmp_path / f"{n}/policy.py", f"def act(_): return {n}") for n in (1, 2)]
    assert [answer_of(f"{file}:act") for file in files * 2] == [1, 2, 1, 2]


def test_a_module_is_found_in_the_working_folder(tmp_path, monkeypatch):
    write(tmp_path / "nearby.py", "def act(_): return 3")
    monkeypatch.chdir(tmp_path)
    assert answer_of("nearby:act") == 3


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("x = 1\ndef (", r"SyntaxError.*bad\.py, line 2"),
        ("\nimport absent_library", r"absent_library.*bad\.py, line 2.*Install it"),
        ("import json\njson.loads('{')", r"JSONDecodeError.*bad\.py, line 2"),
        ("import sys\nsys.exit(2)", r"sys\.exit.*bad\.py, line 2"),
        ("class Other: pass", "has no `Mine`. It defines: Other"),
        ("class Mine:\n  def __init__(self):\n    1 / 0", r"ZeroDivision.*bad\.py, line 3"),
        ("class Mine:\n  def __init__(self, weights): pass", "cannot be made.*'weights'"),
        ("class Mine:\n  def infer(self, o): pass", "no method `act.*--interface huge-bench"),
    ],
)
def test_a_failure_to_load_names_the_cause_and_the_users_line(tmp_path, source, complaint):
    (tmp_path / "bad.py").write_text(source)
    with pytest.raises(SkyTwinError, match=complaint):
        answer_of(f"{tmp_path / 'bad.py'}:Mine")


def test_only_an_object_that_skytwin_made_is_closed():
    closed = []

    class Mine:
        act = print

        def close(self):
            closed.append(self)

    theirs = Mine()
    adapt(theirs, "native").close()
    adapt(Mine, "native").close()
    assert len(closed) == 1
    assert theirs not in closed
