import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skytwin_core.utils.errors import SkyTwinError
from skytwin_eval.datasets.config import DatasetConfig
from skytwin_eval.datasets.splits import plan_dataset
from skytwin_eval.suites.holdout import hold_out
from skytwin_hil.tasks import generate_task
from skytwin_scene.annotations import Landmark, Outline
from skytwin_scene.scene import Scene
from tests.support.scenes.yard import write_yard


def square(name, kind, x, y, side):
    corners = [(x, y, 0), (x + side, y, 0), (x + side, y + side, 0), (x, y + side, 0)]
    return Outline(name, kind, tuple(corners))


@pytest.fixture(scope="module")
def yard(tmp_path_factory):
    return write_yard(tmp_path_factory.mktemp("yard"))


@pytest.fixture(scope="module")
def village(yard):
    """Five houses 40 m apart, each with a chimney that is a landmark under another name."""
    houses = [square(f"house {n}", "building", 40 * n - 85, 40, 10) for n in range(5)]
    chimneys = [Landmark(f"chimney {n}", (40 * n - 83, 42, 5)) for n in range(5)]
    return replace(yard, name="village", landmarks=tuple(chimneys), outlines=tuple(houses))


@pytest.mark.parametrize("seed", range(3))
def test_no_task_trains_at_the_place_of_an_unseen_target(village, seed):
    plan = plan_dataset([village], DatasetConfig(("landing", "inspection-b"), 5, 2, seed))
    train, seen, unseen = (plan.splits[name] for name in ("train", "test_seen", "test_unseen"))
    assert (len(train), len(seen), len(unseen)) == (10, 4, 4)
    assert {d.target[-1] for d in unseen}.isdisjoint(d.target[-1] for d in train + seen)
    assert {(d.kind, d.target) for d in seen} <= {(d.kind, d.target) for d in train}
    assert len({tuple(d.route.positions_m[0]) for d in train + seen + unseen}) == 18


def test_a_place_is_a_name_a_neighbourhood_or_an_overlap_but_not_a_crossing():
    landmarks = {"gate": (0, 0, 0), "post": (15, 0, 0), "mast": (25, 0, 0), "The_Gate": (900, 0, 0)}
    landmarks |= {"well": (905, 5, 0), "scarecrow": (310, 310, 0)}
    outlines = (
        square("field", "region", 300, 300, 200),
        Outline("lane", "road", ((-100, 100, 0), (300, 100, 0))),
        Outline("old lane", "road", ((150, 101, 0), (300, 101, 0))),
        Outline("cross street", "road", ((0, 50, 0), (0, 250, 0))),
    )
    named = tuple(Landmark(*each) for each in landmarks.items())
    scene = Scene("farm", "farm", landmarks=named, outlines=outlines)
    assert hold_out(scene, 0, ["Gate"]).barred == {"gate", "post", "well"}
    assert hold_out(scene, 0, ["scarecrow"]).barred == {"scarecrow", "field"}
    assert hold_out(scene, 0, ["lane"]).barred == {"lane", "old lane"}


@given(st.integers(0, 1000), st.integers(0, 30))
def test_half_the_targets_are_kept_and_none_is_near_an_unseen_one(seed, count):
    places_m = {
        f"{n}": tuple(p)
        for n, p in enumerate(np.random.default_rng(seed).uniform(0, 150, (count, 2)))
    }
    landmarks = tuple(Landmark(name, (x, y, 0)) for name, (x, y) in places_m.items())
    holdout = hold_out(Scene("plain", "plain", landmarks=landmarks), seed)
    kept = places_m.keys() - holdout.barred
    assert 2 * len(kept) >= count
    assert holdout.unseen or count < 5
    assert all(math.dist(places_m[a], places_m[b]) > 20 for a in kept for b in holdout.unseen)


@given(st.integers(0, 1000))
def test_goals_are_held_out_too_and_cost_the_route_tasks_no_target(seed):
    places_m = np.random.default_rng(seed).uniform(0, 400, (20, 2))
    places = [Landmark(f"{n}", (x, y, 0)) for n, (x, y) in enumerate(places_m)]
    scene = Scene("plain", "plain", landmarks=tuple(places[:8]))
    holdout = hold_out(replace(scene, objects=tuple(places[8:])), seed)
    unseen_m = [places_m[int(name)] for name in holdout.unseen]
    assert sum(int(name) >= 8 for name in holdout.unseen) == 2
    for n, place_m in enumerate(places_m):
        near = unseen_m if n >= 8 else [places_m[int(u)] for u in holdout.unseen if int(u) < 8]
        assert (f"{n}" in holdout.barred) == any(math.dist(place_m, m) <= 20 for m in near)


def test_more_episodes_or_tasks_change_no_earlier_flight_and_each_can_be_drawn_again(village):
    few = plan_dataset([village], DatasetConfig(("landing",), 2, 0))
    more = plan_dataset([village], DatasetConfig(("landing", "inspection-b"), 3, 0))
    assert few.holdouts == more.holdouts
    for one, other in zip(few.splits["train"], more.splits["train"], strict=False):
        again = generate_task("landing", village, other.seed, target=other.target)
        assert np.array_equal(one.route.positions_m, again.route.positions_m)


def test_a_scene_with_too_few_targets_says_so_and_gives_the_rest(yard, village):
    plan = plan_dataset([yard, village], DatasetConfig(("landing",), 1, 1))
    assert [d.scene.name for d in plan.splits["train"]] == ["yard", "village"]
    assert [d.scene.name for d in plan.splits["test_unseen"]] == ["village"]
    assert ["`landing` in yard: it has too few separate" in note for note in plan.notes] == [True]


def test_a_task_that_was_not_asked_for_is_only_noted_as_missing(yard):
    plan = plan_dataset([replace(yard, landmarks=(), objects=())], DatasetConfig((), 1, 0))
    assert [(d.kind, d.target) for d in plan.splits["train"]] == [("traversal", None)]
    assert sum("skytwin scene edit" in note for note in plan.notes) == 7


@pytest.mark.parametrize(
    ("changes", "config", "complaint"),
    [
        ({}, DatasetConfig(("mapping",)), "names no region outline. .*skytwin scene edit"),
        ({}, DatasetConfig(("orbit",)), "no task `orbit`. Choose from: landing, orbit-h"),
        ({}, DatasetConfig(("image-goal",), views=("back",)), "no `back` camera"),
        ({}, DatasetConfig(("image-goal",), length="far"), "no length `far`"),
        ({}, DatasetConfig(length="base"), "--length is for searches"),
        ({}, DatasetConfig(views=("up",)), "no view `up`"),
        ({}, DatasetConfig(unseen=("shed",)), "no target `shed`. Choose from: hut, barrel"),
        ({}, DatasetConfig(("landing",), unseen=("hut",)), "each of its targets is held out"),
        ({"scaled": False}, DatasetConfig(), "unscaled"),
        ({"mesh_path": None}, DatasetConfig(), "neither splats nor a mesh"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_rendered(yard, changes, config, complaint):
    with pytest.raises(SkyTwinError, match=complaint):
        plan_dataset([replace(yard, **changes)], config)


def test_a_name_is_the_same_however_its_accents_are_encoded():
    scene = Scene("town", "town", landmarks=(Landmark("cafe\u0301", (0, 0, 0)),))
    assert hold_out(scene, 0, ["Caf\u00e9"]).unseen == {"caf\u00e9"}


def test_two_scenes_of_one_name_are_refused(yard):
    with pytest.raises(SkyTwinError, match="2 scenes are called yard"):
        plan_dataset([yard, replace(yard, name="Yard")], DatasetConfig())
