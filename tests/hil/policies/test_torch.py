import importlib.util
import sys

import numpy as np
import pytest

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.policies import adapt, make_policy, policy_config
from skytwin_hil.policies.python.loading import load_object
from skytwin_replay.episode.config import ComponentConfig
from tests.hil.policies.flying import AERIALDOJO, HUGE_BENCH, fly_part
from tests.support.scenes.yard import TINY, flown, route_task, search_task

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit")

NORTH = route_task([(0, y, 20) for y in range(4)], yaw_rad=np.pi / 2)
NET = """
import torch

class Net(torch.nn.Module):
    def __init__(self, step_m: float = 0.0):
        super().__init__()
        self.step = torch.nn.Parameter(torch.tensor([[[0.0, step_m, 0.0, 0.0]]]))

    def forward(self, images, state):
        return self.step + 0 * (images.mean() + state.mean())
"""


@pytest.fixture(scope="module")
def torch():
    if importlib.util.find_spec("torch") is None:
        pytest.skip("torch is not installed")
    return importlib.import_module("torch")


@pytest.fixture
def net(torch, tmp_path):
    (tmp_path / "net.py").write_text(NET)
    return load_object(f"{tmp_path}/net.py:Net")(step_m=1.0)


def spy(torch, *outputs):
    class Spy(torch.nn.Module):
        def forward(self, images, state, prompt):
            self.calls.append((images, state, prompt, self.training, torch.is_grad_enabled()))
            return torch.tensor(outputs[min(len(self.calls), len(outputs)) - 1])

    module = Spy()
    module.calls = []
    return module


@pytest.mark.parametrize("kind", ["export", "script", "weights", "pickle"])
def test_each_kind_of_file_flies(torch, net, tmp_path, yard, kind):
    path, settings = tmp_path / "my net.pt", {}
    if kind == "export":
        examples = torch.zeros(1, 2, 3, 256, 256), torch.zeros(1, 4)
        with path.open("wb") as file:
            torch.export.save(torch.export.export(net, examples), file)
    elif kind == "script":
        torch.jit.script(net).save(path)
    elif kind == "weights":
        torch.save(net.state_dict(), path)
        settings = {"object": f"{tmp_path}/net.py:Net"}
    else:
        torch.save(net, path)
        settings = {"allow_pickle": True}
    part = ComponentConfig("torch", policy_config(str(path)).settings | settings)
    episode = fly_part(tmp_path / "a.mcap", yard, NORTH, part, HUGE_BENCH)
    np.testing.assert_allclose(episode.flown.positions_m, NORTH.route.positions_m)


def test_a_module_gets_the_recorded_pixels_and_is_left_as_it_was(torch, tmp_path, yard):
    module = spy(torch, [[[0.0, 1, 0, 0]]])
    policy = adapt(module, "huge-bench")
    episode = flown(tmp_path / "a.mcap", yard, NORTH, policy, HUGE_BENCH)
    policy.close()
    assert len(module.calls) == 3
    images, state, *rest = module.calls[2]
    pixels = (images[0].permute(0, 2, 3, 1) * 255).round().numpy()
    np.testing.assert_array_equal(pixels, [episode.frames[0].load(), episode.frames[2].load()])
    assert (state.shape, state.dtype, state[0, 1]) == ((1, 4), torch.float32, 2)
    assert rest == [NORTH.instruction, False, False]
    assert module.training


def test_native_output_is_a_step_in_the_body_frame_or_a_stop(torch, tmp_path, yard):
    module = spy(torch, [[2.0, 1, 0.5, 0.25, -1]], [[0.0, 0, 0, 0, 1]])
    episode = flown(tmp_path / "a.mcap", yard, NORTH, adapt(module, "native"), TINY)
    assert episode.ending == "stop"
    np.testing.assert_allclose(episode.flown.positions_m[-1], (-1, 2, 20.5))
    assert episode.flown.yaw_rad[-1] == pytest.approx(np.pi / 2 + 0.25)


def test_aerialdojo_output_is_a_score_for_each_action(torch, tmp_path, yard):
    module = spy(torch, *(np.eye(8)[[index]].tolist() for index in (3, 7)))
    policy = adapt(module, "aerialdojo")
    episode = flown(tmp_path / "a.mcap", yard, search_task(), policy, AERIALDOJO)
    assert [decision.action for decision in episode.decisions] == ["ascend", "stop"]


@pytest.mark.parametrize(
    ("output", "complaint"),
    [([[np.nan] * 5], "NaN"), ([[0.0] * 3], "not (1, 3)"), ([0.0] * 4, "batch of 1, not (4,)")],
)
def test_a_bad_output_ends_the_episode_with_its_reason(torch, tmp_path, yard, output, complaint):
    episode = flown(tmp_path / "a.mcap", yard, NORTH, adapt(spy(torch, output), "native"), TINY)
    assert episode.ending == "policy_error"
    assert complaint in episode.events[-1].text


@pytest.mark.parametrize("as_pair", [True, False])
def test_what_a_module_returns_beside_its_actions_is_recorded(torch, tmp_path, yard, as_pair):
    class Valued(torch.nn.Module):
        def forward(self, images, state):
            stop, more = torch.ones(1, 5), {"y": state[:, 1], "odds": torch.tensor([[0.5, 0.25]])}
            return (stop, more) if as_pair else {"actions": stop, **more}

    episode = flown(tmp_path / "a.mcap", yard, NORTH, adapt(Valued(), "native"), TINY)
    assert episode.ending == "stop"
    assert episode.decisions[0].extras == {"y": 0.0, "odds": [0.5, 0.25]}


def test_a_file_that_cannot_fly_by_itself_says_what_it_needs(torch, net, tmp_path):
    def refused(complaint, **settings):
        with pytest.raises(SkyTwinError, match=complaint):
            make_policy(ComponentConfig("torch", {"file": str(path), **settings}), "huge-bench")

    path = tmp_path / "net.pt"
    torch.save(net, path)
    refused("allow_pickle = true")
    torch.save({"other": torch.zeros(1)}, path)
    refused("Name their class")
    refused("does not fit", object=f"{tmp_path}/net.py:Net")
    refused("`device` cannot be", device="abacus")
    path.write_bytes(path.read_bytes()[:100])
    refused("cut off")


def test_without_torch_the_error_is_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(SkyTwinError, match=r'pip install "skytwin\[torch\]"'):
        make_policy(ComponentConfig("torch", {"file": "net.pt"}), "native")
