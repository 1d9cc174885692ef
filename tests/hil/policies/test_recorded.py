from types import SimpleNamespace

import numpy as np
import pytest

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.policies import default_interface, make_policy, policy_config
from skytwin_replay.episode.config import ComponentConfig
from tests.hil.policies.flying import AERIALDOJO, HUGE_BENCH, fly_part
from tests.support.scenes.yard import TINY, arc_task, flown, playing, route_task, search_task

CHUNKS = np.random.default_rng(0).normal(size=(9, 6, 4)) / 3


@pytest.mark.parametrize(
    ("interface", "task", "first_policy"),
    [
        (TINY, arc_task(6), lambda: make_policy(ComponentConfig("expert"), "native")),
        (ComponentConfig("huge-bench", {"exec_steps": 3}), arc_task(9), lambda: playing(CHUNKS)),
        (AERIALDOJO, search_task(), lambda: playing(["rotl", "forward", "stop"])),
    ],
)
def test_an_episodes_actions_fly_the_same_way_again(tmp_path, yard, interface, task, first_policy):
    first = flown(tmp_path / "a.mcap", yard, task, first_policy(), interface)
    part = policy_config(str(first.path))
    again = fly_part(tmp_path / "b.mcap", yard, task, part, default_interface(part))
    assert again.ending == first.ending != "policy_error"
    np.testing.assert_array_equal(again.flown.positions_m, first.flown.positions_m)
    np.testing.assert_array_equal(again.flown.wxyz, first.flown.wxyz)


def test_running_out_of_actions_is_not_a_stop(tmp_path, yard):
    first = flown(tmp_path / "a.mcap", yard, arc_task(3), playing(CHUNKS[:, 0]), HUGE_BENCH)
    part = policy_config(str(first.path))
    again = fly_part(tmp_path / "b.mcap", yard, arc_task(9), part, HUGE_BENCH)
    assert again.ending == "policy_error"
    assert "no action at step 2" in again.events[-1].text
    with pytest.raises(SkyTwinError, match="Leave --interface out"):
        make_policy(part, "native")


def test_a_rollouts_steps_are_flown_from_the_new_start(tmp_path, yard):
    folder = tmp_path / "task_road/test_seen/3_road/episode_0001"
    folder.mkdir(parents=True)
    steps = np.vstack([np.zeros(4), CHUNKS.reshape(-1, 4)[:24].cumsum(axis=0)])
    rows = (steps + np.array([300, -200, -40, 0])).astype(np.float32)
    np.savez(folder / "traj_gt_pred_xyzk.npz", gt_xyzk=rows[[0] * 25], pred_xyzk=rows)

    part, north = policy_config(str(folder)), np.pi / 2
    task = route_task([(0, y, 30) for y in range(25)], north)
    episode = fly_part(tmp_path / "a.mcap", yard, task, part, default_interface(part))
    np.testing.assert_allclose(episode.flown.positions_m - (0, 0, 30), steps[:, :3], atol=1e-3)
    # A rollout's angle is a bearing, clockwise from north.
    np.testing.assert_allclose(np.unwrap(episode.flown.yaw_rad), north - steps[:, 3], atol=1e-3)


def test_a_folder_of_several_episodes_is_refused(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.mcap").write_bytes(b"episode")
    with pytest.raises(SkyTwinError, match="is 2 episodes"):
        make_policy(policy_config(str(tmp_path)), "native")


def test_a_branch_from_inside_a_recorded_chunk_is_told_where_that_begins(tmp_path, yard):
    first = flown(tmp_path / "a.mcap", yard, arc_task(9), playing(CHUNKS), HUGE_BENCH)
    policy = make_policy(policy_config(str(first.path)), "huge-bench")
    with pytest.raises(SkyTwinError, match="Give --step 6"):
        policy.start(None, SimpleNamespace(step_count=7))
