from dataclasses import replace

import numpy as np
import pytest

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.flight.episode_setup import EpisodeSetup
from skytwin_hil.flight.flight import Flight
from skytwin_hil.flight.options import branch_interface
from skytwin_hil.flight.resolve import FlightRequest
from skytwin_hil.flight.runner import result_of, run_episode
from skytwin_hil.interfaces.native import Stop
from skytwin_hil.policies.expert import Expert
from skytwin_replay.episode.config import ComponentConfig, FlightOptions, FlightSpec, Parent
from skytwin_replay.episode.episode import Frame
from skytwin_replay.episode.mcap.reader import read_recording
from skytwin_replay.episode.scene_resolver import SceneResolver
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.readers.base import LoadOptions
from skytwin_replay.runs.run import load_run
from tests.support.scenes.yard import Scripted, arc_task, flown, playing, search_task, wall_task

HUGE = ComponentConfig("huge-bench", {"exec_steps": 5})


def branch(parent, step, policy, interface=None, task="", **spec):
    options = FlightOptions(parent=Parent(str(parent), step), **spec)
    flight = (
        FlightRequest(task, SceneResolver(), options, interface)
        .resolve()
        .flight(parent.parent / "branches")
    )
    run_episode(flight, policy)
    return flight, read_recording(flight.path)


def hovering():
    return Scripted(lambda seen: np.zeros((20, 4)))


@pytest.mark.parametrize("vehicle", ["kinematic", "quadrotor"])
def test_a_branch_is_scored_whole_and_stands_alone(yard, path, vehicle):
    parent = flown(path, yard, arc_task(26), Expert(arc_task(14).route))
    (before,) = load_run([path], LoadOptions(rules=ScoringConfig())).results
    flight, child = branch(path, 8, Expert(), vehicle=ComponentConfig(vehicle))
    path.unlink()

    after = result_of(flight)
    assert (before.success, after.success, after.metrics["avg_tcr"]) == (False, True, 1)
    assert after.key == before.key
    assert child.settings["parent"] == {"path": str(path), "step": 8}
    assert child.true.positions_m[:9] == pytest.approx(parent.true.positions_m[:9])
    assert np.diff(child.true.t_s).min() > 0
    assert [decision.step for decision in child.decisions] == list(range(26))
    assert [frame.t_s for frame in child.frames] == pytest.approx(child.step_t_s)


def test_a_branch_has_its_parents_interface_first_image_and_remaining_budget(yard, path):
    parent = flown(path, yard, arc_task(26), Expert(), HUGE)
    policy = hovering()
    _, child = branch(path, 13, policy)
    assert (child.ending, len(child.step_t_s), len(policy.seen)) == ("budget", 26, 3)
    assert np.array_equal(policy.seen[0]["observation/first_image"], parent.frames[0].load())
    assert not np.array_equal(policy.seen[0]["observation/image"], parent.frames[0].load())


def test_through_another_camera_the_first_image_is_rendered_at_the_original_start(yard, path):
    flown(path, yard, arc_task(12), Expert())
    direct = flown(path.with_stem("direct"), yard, arc_task(12), Expert(), HUGE)
    policy = hovering()
    _, child = branch(path, 8, policy, HUGE)
    assert np.array_equal(policy.seen[0]["observation/first_image"], direct.frames[0].load())
    assert [frame.camera for frame in child.frames] == ["eye"] * 8 + ["down"]


def test_a_datasets_own_image_is_the_first_image_even_in_a_branch(yard, path):
    picture = np.full((256, 256, 3), 9, np.uint8)
    dataset = replace(
        flown(path.with_stem("dataset"), yard, arc_task(12), Expert(), HUGE),
        frames=(Frame(0.0, "down", lambda: picture),),
        is_reference=True,
    )
    spec, first, second = FlightSpec(yard.source, "", interface=HUGE), hovering(), hovering()
    run_episode(Flight(spec, path, scene=yard, task=EpisodeSetup.of_episode(dataset, yard)), first)
    branch(path, 7, second)
    for seen in first.seen + second.seen:
        assert np.array_equal(seen["observation/first_image"], picture)
        assert not np.array_equal(seen["observation/image"], picture)


def test_a_search_goes_on_with_its_history(yard, path):
    flown(path, yard, search_task(), Expert())
    policy = playing(["stop"])
    branch(path, 7, policy, ComponentConfig("aerialdojo", {"cameras": []}))
    (seen,) = policy.seen
    assert (seen["step"], seen["move_distance"]) == (7, pytest.approx(7))
    assert [item["action"] for item in seen["trajectory"]] == ["reset", *["forward"] * 6, "left"]
    assert seen["task"]["start_position"] == [0, 0, -3]


def test_a_moving_parent_is_left_from_rest(yard, path):
    parent = flown(
        path, yard, arc_task(), Expert(), vehicle=ComponentConfig("quadrotor", {"pacing": "stream"})
    )
    policy = playing([Stop()])
    branch(path, 12, policy)
    (seen,) = policy.seen
    assert seen.position_m == pytest.approx(parent.true.pose_at(parent.step_t_s[12]).position_m)
    assert not seen.velocity_m_s.any()


def test_a_policy_that_was_written_for_another_interface_gets_its_own(yard, path):
    parent = flown(path, yard, arc_task(3), Expert())
    server = ComponentConfig("openpi", {"url": "ws://127.0.0.1:8000"})
    assert (
        branch_interface(parent, ComponentConfig("expert")).settings["cameras"][0]["name"] == "eye"
    )
    assert branch_interface(parent, server) == ComponentConfig("huge-bench")


@pytest.mark.parametrize(
    ("task", "interface", "step", "complaint"),
    [
        (arc_task(4), ComponentConfig("native"), 4, "its steps are 0 to 3"),
        (arc_task(4), HUGE, 3, "nothing is left to fly"),
        (wall_task(), ComponentConfig("native", {"cameras": []}), 10, "already touched the mesh"),
    ],
)
def test_a_step_that_cannot_be_flown_on_from_is_refused(
    yard, path, task, interface, step, complaint
):
    flown(path, yard, task, Expert(), interface, frames="none")
    with pytest.raises(SkyTwinError, match=complaint):
        branch(path, step, Expert())
    assert not (path.parent / "branches").exists()


def test_another_task_must_start_where_the_parent_did(yard, path):
    flown(path, yard, arc_task(6), Expert())
    longer, elsewhere = path.with_stem("longer"), path.with_stem("elsewhere")
    flown(longer, yard, arc_task(12), playing([Stop()]))
    flown(elsewhere, yard, wall_task(), playing([Stop()]))
    assert len(branch(path, 4, Expert(), task=str(longer))[1].step_t_s) == 12
    with pytest.raises(SkyTwinError, match="Leave --task out"):
        branch(path, 4, Expert(), task=str(elsewhere))
