"""Tasks that users write themselves."""

import math

import numpy as np
import pytest

import skytwin
from skytwin_hil.tasks import generate_task
from skytwin_hil.tasks.own import own_task
from skytwin_scene.load import open_scene
from tests.support.files.missions import TINY_CAMERA, item, plan
from tests.support.files.text_logs import write, write_site

OWN = 'instruction = "Go round the yard."\nsplit = "unseen"\n'


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return write_site(tmp_path_factory.mktemp("site"))


@pytest.mark.parametrize(
    "keys",
    [
        "route = [[10, 2, -50], [10, 12, -50]]",
        'route = "far.plan"\norigin = [10, 2]',
        "target = [10, 12, -50]",
    ],
)
def test_a_task_file_gives_the_instruction_the_start_and_the_split(tmp_path, site, keys):
    home = (10.0, 20.0, 5.0)
    write(tmp_path, "far.plan", plan([item(22, up_m=10), item(16, 0, 10, 10, home=home)], home))
    path = write(tmp_path, "mine.toml", f"{OWN}start = [1, 2, -50]\nheading_deg = 180\n{keys}")
    assert skytwin.fly(site, path, out=tmp_path / "out", interface=TINY_CAMERA).success
    episode = skytwin.read_episode(tmp_path / "out/mine.mcap")
    assert (episode.task.instruction, episode.task.split) == ("Go round the yard.", "unseen")
    assert episode.flown.positions_m[0] == pytest.approx([1, 2, -50])
    assert episode.flown.yaw_rad[0] == pytest.approx(-math.pi / 2)
    assert math.dist(episode.flown.positions_m[-1], (10, 12, -50)) <= 2


def test_a_target_may_be_a_place_of_the_scene(tmp_path):
    scene = open_scene("demo")
    drawn = generate_task("semantic-goal", scene, 1, length="base")
    text = f'target = "{drawn.goal.name}"\nstart = {drawn.route.positions_m[0].tolist()}'
    task, _ = own_task(write(tmp_path, "search.toml", text), scene)
    place = next(each for each in scene.objects if each.name == drawn.goal.name)
    assert math.dist(task.goal.position_m, place.position_m) < 5

    task, _ = own_task(write(tmp_path, "orbit.toml", f'{OWN}kind = "orbit-h"\nseed = 3'), scene)
    assert task.instruction == "Go round the yard."
    assert np.array_equal(
        task.route.positions_m, generate_task("orbit-h", scene, 3).route.positions_m
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (OWN, "needs a `route`, or"),
        ('kind = "orbit-h"\nstart = [0, 0, 9]', "`start` does not go with this `kind`"),
        ('route = "gone.plan"', "gone.plan: no such file"),
        ('route = "mine.toml"', "must be a mission"),
        ("start = [0, 0, -50]\ntarget = [0, 0, -60]\nsplits = 1", "`splits` is not a known key"),
    ],
)
def test_a_mistake_in_a_task_file_is_named(tmp_path, site, text, message):
    with pytest.raises(skytwin.SkyTwinError, match=message):
        skytwin.fly(site, write(tmp_path, "mine.toml", text), out=tmp_path / "out")
