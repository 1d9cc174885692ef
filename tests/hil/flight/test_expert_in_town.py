from dataclasses import replace

import pytest

from skytwin_hil.flight.runner import result_of, run_episode
from skytwin_hil.policies.expert import Expert
from skytwin_hil.tasks import generate_task
from skytwin_replay.episode.config import ComponentConfig
from skytwin_replay.episode.task_kinds import BUILT_IN_TASKS
from skytwin_scene.load import open_scene
from tests.support.scenes.yard import flight_of

KINDS = tuple(BUILT_IN_TASKS)


@pytest.fixture(scope="module")
def town():
    return open_scene("demo")


def check_success(town, kind, seed, path, interfaces):
    task = generate_task(kind, town, seed)
    for interface in interfaces(task):
        flight = flight_of(town, task, interface, path, frames="none")
        run_episode(flight, Expert())
        result = result_of(flight)
        assert result.success, (interface, result.diagnosis)
        assert result.metrics["spl" if task.is_search else "avg_tcr"] == pytest.approx(1)


def interfaces_with(**huge_bench):
    """The expert ignores its pictures, so as few are rendered as each interface allows."""
    dojo, huge = (
        ComponentConfig("aerialdojo", {"cameras": []}),
        ComponentConfig("huge-bench", huge_bench),
    )
    return lambda task: [ComponentConfig("native"), dojo if task.is_search else huge]


@pytest.mark.parametrize("kind", KINDS)
def test_the_expert_succeeds_through_each_interface(town, path, kind):
    # An image goal is rendered from the splats; the rest need only the mesh.
    check_success(replace(town, splats_path=None), kind, 0, path, interfaces_with(exec_steps=64))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 21))
@pytest.mark.parametrize("kind", KINDS)
def test_the_expert_succeeds_over_many_seeds(town, path, kind, seed):
    check_success(town, kind, seed, path, interfaces_with())
