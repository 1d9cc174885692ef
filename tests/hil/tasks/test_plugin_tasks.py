"""Kinds of task from plugins."""

import pytest

import skytwin
from skytwin import SkyTwinError
from tests.support.scenes.yard import write_yard

HOP = """
import numpy as np
from skytwin.plugins import Goal, Route, Stage, Task, TaskDefinition

HOP = TaskDefinition("hop", "acme:hop", stages=("up", "over"), main_stage="over")

def hop(request):
    x_m, y_m, _ = request.pick(request.targets("landmark", request.scene.landmarks)).position_m
    rows_m = [(x_m, y_m, 40 + n) for n in range(6)] + [(x_m + n, y_m, 45) for n in range(1, 11)]
    stages = Stage.of("hop", 0, 0, 5), Stage.of("hop", 1, 6, 15)
    return {}
"""


@pytest.fixture
def fly(install_plugin, tmp_path):
    def fly(task):
        install_plugin(HOP.format(task), tasks={"hop": "HOP"})
        return skytwin.fly(write_yard(tmp_path / "yard"), "hop", "expert", out=tmp_path / "run")

    return fly


def test_a_plugins_task_is_flown_and_scored_and_outlives_its_plugin(fly, install_plugin, tmp_path):
    flown = fly("Task(instruction='Hop.', route=Route(rows_m, [0] * 16, stages))")
    assert (flown.task, flown.success, flown.metrics["avg_tcr"]) == ("hop", True, 1)
    assert [stage.name for stage in flown.stages] == ["up", "over"]

    install_plugin("")
    (again,) = skytwin.score(tmp_path / "run")
    assert (again.task, again.metrics, again.stages) == ("hop", flown.metrics, flown.stages)


@pytest.mark.parametrize(
    ("task", "complaint"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("None", "must return a Task"),
        ("Task(route=Route(rows_m, [0]))", "n yaws"),
        ("Task(route=Route(rows_m, [np.nan] * 16))", "not finite"),
        ("Task(route=Route(rows_m, [0] * 16, stages[:1]))", "cover every row"),
        ("Task(route=Route(rows_m, [0] * 16), goal=Goal((0, 0, 9)))", "no other task"),
    ],
)
def test_a_task_that_cannot_be_flown_is_refused_by_its_plugins_name(fly, task, complaint):
    with pytest.raises(SkyTwinError, match=f"acme 1.0 failed in its task `hop`.*{complaint}"):
        fly(task)
