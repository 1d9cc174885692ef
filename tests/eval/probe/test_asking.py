"""How a policy is asked: the budget, its state, servers, searches, and what is kept."""

import copy
import json
import logging
import math
import shutil

import numpy as np
import pytest

import skytwin
from skytwin_core.files.png import png_bytes
from skytwin_core.geometry.camera import Intrinsics, Mount
from skytwin_eval.probe.intervals import median_of
from skytwin_hil.policies.expert import Expert
from skytwin_replay.episode.conventions import aerialdojo, huge_bench
from skytwin_replay.episode.task import Goal, Route, Task
from skytwin_replay.runs.probes.files import probes_beside, read_probe
from skytwin_scene.load import open_scene
from skytwin_scene.mesh.collision import Mesh
from tests.fakes.policy_servers import chat_server, chunk_message, openpi_server, said
from tests.support import commands, planted
from tests.support.planted import PLACES, TINY, Lander, Remembering
from tests.support.scenes import yard

OFFSET_M = (0.0, 0.0, -80.0)


class Counted(Remembering):
    def __init__(self):
        super().__init__()
        self.steps = []

    def reset(self):
        super().reset()
        self.steps.append([])

    def act(self, seen):
        self.steps[-1].append(seen.step)
        return super().act(seen)


class NoReset(Lander):
    """It has a memory, and counts on being made anew for each flight."""

    step = Remembering.step

    def __init__(self):
        super().__init__()
        self.kept = None


def kinds(probe):
    return [finding.kind for finding in probe.findings]


@pytest.mark.parametrize("budget", [1, 2, 7, 40, 150])
def test_the_budget_is_a_cap_and_is_said_first(landings, tmp_path, caplog, budget):
    policy = Counted()
    with caplog.at_level(logging.INFO, "skytwin"):
        probe = skytwin.probe(landings, policy=policy, budget=budget, out=tmp_path)
    assert 0 < sum(map(len, policy.steps)) == probe.queries <= budget
    assert f"at most {budget} quer" in caplog.text
    assert probe.findings == ()
    assert probe.notes or budget > 100


def test_a_memory_gets_every_step_in_order_after_a_reset(landings, tmp_path):
    policy = Counted()
    skytwin.probe(landings, policy=policy, budget=200, out=tmp_path)
    without_history = [steps for steps in policy.steps if steps != list(range(len(steps)))]
    # Only the few questions that test for a memory come with no history.
    assert len(without_history) <= 12
    assert all(len(steps) == 1 for steps in without_history)


def test_a_class_with_no_reset_is_put_back_as_it_was_made(landings, tmp_path):
    probe = skytwin.probe(landings, policy=NoReset, budget=200, out=tmp_path)
    assert (probe.has_memory, probe.noise_m, probe.findings) == (True, 0.0, ())


def test_state_that_cannot_be_cleared_gives_no_verdict(landings, tmp_path):
    probe = skytwin.probe(landings, policy=NoReset(), out=tmp_path)
    assert (probe.finished, probe.findings, probe.noise_m) == (False, (), None)
    assert "from one episode to the next" in probe.notes[0]


def test_a_policy_may_refuse_a_changed_prompt_or_spoil_its_picture(landings, tmp_path):
    def fussy(seen):
        assert seen.instruction.startswith("Fly over")
        answer = Lander().act(seen)
        seen.images["eye"][:] = 0
        return answer

    probe = skytwin.probe(landings, policy=fussy, budget=200, out=tmp_path)
    assert (probe.findings, probe.noise_m, probe.reliance_m.paraphrase) == ((), 0.0, None)
    assert "It failed on" in probe.notes[0]


def test_a_policy_that_fails_at_once_is_an_error(landings, tmp_path):
    with pytest.raises(skytwin.SkyTwinError, match=r"ZeroDivisionError.*first question"):
        skytwin.probe(landings, policy=lambda seen: 1 / 0, out=tmp_path)
    assert not list(tmp_path.iterdir())


def test_one_step_shows_its_changed_inputs_and_where_it_looks(landings, tmp_path):
    path = landings / "landing-1.mcap"
    (step,) = skytwin.probe(path, policy=Lander(sight=1), step=40, out=tmp_path).steps
    seen = skytwin.read_episode(path).observation(40)
    answers = {answer.input: answer for answer in step.answers}
    np.testing.assert_array_equal(answers["original"].picture.load(), seen.images["eye"])
    end_m = seen.position_m + 0.2 * Lander(sight=1).act(seen).velocity_m_s
    np.testing.assert_allclose(answers["original"].path_m, [seen.position_m, end_m], atol=1e-3)
    assert (answers["image"].picture.load() != seen.images["eye"]).any()
    assert "mast" not in answers["prompt"].prompt
    assert "mast" in answers["paraphrase"].prompt != seen.instruction
    assert math.dist(answers["state"].position_m, seen.position_m) == pytest.approx(6)
    heat_m = np.array(step.heat_map.change_m)
    assert heat_m[:3, :3].max() > 0
    assert heat_m[3:].max() == heat_m[:, 3:].max() == 0


def test_the_step_at_which_a_flight_went_wrong_is_probed(field, tmp_path):
    policy = Lander(may_descend=False)
    result = skytwin.fly(field, "landing", policy, out=tmp_path, interface=TINY)
    (step,) = skytwin.probe(tmp_path, policy=policy, budget=200).steps
    assert (step.episode, step.task_id, step.step) == (
        result.name,
        result.key,
        result.diagnosis.step - 1,
    )
    assert step.heat_map


def test_an_openpi_server_with_turns_in_degrees(landings, tmp_path):
    def answer(number):
        return chunk_message(planted.chunk(server.requests[number], OFFSET_M, turn=math.degrees(1)))

    with openpi_server(answer) as server:
        probe = skytwin.probe(landings, policy=server.url, budget=320, out=tmp_path)
    assert kinds(probe) == ["turn_units"]
    assert probe.queries == len(server.requests)


def test_a_server_that_dies_is_not_the_policys_fault(landings, tmp_path):
    def answer(number):
        return (
            None if number > 8 else chunk_message(planted.chunk(server.requests[number], OFFSET_M))
        )

    with openpi_server(answer) as server:
        probe = skytwin.probe(landings, policy=server.url, out=tmp_path)
    assert (probe.finished, probe.findings) == (False, ())
    assert probe.notes[0].startswith("The probe ended at query 10.")


def fly_search(field, out, name, picture=None):
    """Record a search that comes to a place from 15 m to its west."""
    x, y, z = PLACES[name]
    route = Route(np.array([(x + dx, y, z + 2.0) for dx in range(-15, 0)]), np.zeros(15))
    kind, goal = "image-goal" if picture else "semantic-goal", Goal((x, y, z + 1), name, picture)
    task = Task(kind, "Find it." if picture else f"The {name}.", route, goal, 90)
    yard.flown(out / f"{name}.mcap", open_scene(field), task, Expert())


@pytest.fixture(scope="module")
def searches(field):
    for name in list(PLACES)[:3]:
        fly_search(field, field.parent / "searches", name)
    return field.parent / "searches"


@pytest.fixture(autouse=True)
def small_cameras(monkeypatch):
    """The benchmarks' cameras cannot be made smaller by a setting."""
    mount = Mount("front", Intrinsics.from_fov(16, 16, 90), pitch_deg=-40)
    monkeypatch.setattr(aerialdojo, "MOUNTS", (mount,))
    monkeypatch.setattr(huge_bench, "camera_mount", lambda *_: mount)


@pytest.mark.parametrize("reads_goal", [pytest.param(True, marks=pytest.mark.slow), False])
def test_a_chat_model_is_given_other_goals(searches, tmp_path, reads_goal):
    def answer(number):
        facts, *views = server.requests[number]["messages"][1]["content"]
        name = json.loads(facts["text"])["goal"]["goal_true_name"]
        choice = sum(json.dumps(views).encode()) + reads_goal * list(PLACES).index(name)
        return said(["moveforward", "turnleft", "turnright", "moveup", "stop"][choice % 5])

    with chat_server(answer) as server:
        file = tmp_path / "chat.toml"
        file.write_text(
            f'kind = "openai"\nbase_url = "{server.url}"\nmodel = "m"\n'
            '[interface]\nkind = "aerialdojo"\ncameras = [0]\n'
        )
        probe = skytwin.probe(searches, policy=file, budget=220 if reads_goal else 70, out=tmp_path)
    assert kinds(probe) == ([] if reads_goal else ["ignores_prompt"])
    effect = next(effect for effect in probe.effects if effect.input == "prompt")
    assert effect.changed_choices.value == reads_goal
    assert probe.queries == len(server.requests)


@pytest.mark.parametrize(
    "read",
    [None, list, np.stack, np.array, copy.deepcopy, lambda depths: [] + depths],  # noqa: RUF005
)
def test_a_searchs_depth_is_cast_only_if_it_is_read(searches, tmp_path, monkeypatch, read):
    casts, got, cast = [], [], Mesh.depth_m
    monkeypatch.setattr(Mesh, "depth_m", lambda *given: casts.append(1) or cast(*given))

    def act(seen):
        got.extend(read(seen["depth"]) if read else ())
        return "forward"

    path, interface = searches / "hut.mcap", {"kind": "aerialdojo", "cameras": [0]}
    skytwin.probe(path, policy=act, interface=interface, budget=1, out=tmp_path)
    assert [depth_m.shape for depth_m in got] == [(16, 16)] * len(casts) == [(16, 16)] * bool(read)


def test_a_search_is_given_another_goals_picture(field, tmp_path):
    fly_search(field, tmp_path, "hut", png_bytes(np.zeros((4, 4, 3), np.uint8)))

    def by_colour(seen):
        return skytwin.Velocity((seen.goal_picture.mean() / 50, 0, 0))

    (step,) = skytwin.probe(tmp_path, policy=by_colour, step=2, budget=20).steps
    other = next(answer for answer in step.answers if answer.input == "prompt")
    wanted_m = abs(other.picture.load().mean() - step.goal_picture.load().mean()) / 250
    assert other.moved_m == pytest.approx(wanted_m)
    assert wanted_m > 0


def test_the_command_keeps_its_result_and_loads_only_its_own_policy(field, tmp_path):
    named, given = tmp_path / "named.py", tmp_path / "given.py"
    mark = f"Path({str(tmp_path / 'loaded')!r}).touch()"
    named.write_text(
        f"from pathlib import Path\nfrom tests.support.planted import Lander\n{mark}\n"
        f"class Named(Lander):\n    def __init__(self):\n        super().__init__(); {mark}\n"
    )
    skytwin.fly(field, "landing", f"{named}:Named", out=tmp_path / "run", interface=TINY)
    (tmp_path / "loaded").unlink()
    given.write_text("from tests.support.planted import Lander\nBlind = Lander(sight=0)\n")
    file = tmp_path / "probe.json"
    options = "--policy", f"{given}:Blind", "--budget", 200, "--json", file
    done = commands.invoke("probe", tmp_path / "run", *options)
    assert done.exit_code == 0, done.stderr
    assert "ignores_image: It answers the same" in done.stdout
    assert not (tmp_path / "loaded").exists()
    written = json.loads(file.read_text())
    assert (written["format"], written["reliance_m"]["image"], written["noise_m"]) == (1, 0, 0)
    assert probes_beside([tmp_path / "run"]) == [read_probe(file)]
    assert len(skytwin.score(tmp_path / "run")) == 1


def test_a_file_of_the_users_is_not_replaced(landings, tmp_path):
    run = shutil.copytree(landings, tmp_path / "run")
    for _ in range(2):
        skytwin.probe(run, policy=Lander, budget=3)
    (kept,) = (run / "probes").iterdir()
    kept.write_text("my notes")
    with pytest.raises(skytwin.SkyTwinError, match="is not a probe"):
        skytwin.probe(run, policy=Lander, budget=3)
    assert (kept.read_text(), probes_beside([run])) == ("my notes", [])


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("", {"budget": 0}, "budget= is 0"),
        ("", {"step": 3}, "step= is for one episode"),
        ("landing-0.mcap", {"step": 9999}, "its steps are 0 to"),
        ("landing-0.mcap#other", {}, "no episode has that name"),
        ("", {"interface": "aerialdojo"}, "is for searches"),
    ],
)
def test_bad_arguments_are_named(landings, tmp_path, name, arguments, words):
    with pytest.raises(skytwin.SkyTwinError, match=words):
        skytwin.probe(landings / name, policy=Lander, out=tmp_path, **arguments)


def test_a_medians_interval_holds_it_in_95_of_100_samples():
    samples = np.random.default_rng(0).exponential(size=(600, 25))
    held = [low <= math.log(2) <= high for low, high in (median_of(s).interval for s in samples)]
    assert 0.93 < np.mean(held) < 0.99
