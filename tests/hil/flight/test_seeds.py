"""One seed gives one flight, and each task its own."""

import random

import numpy as np
import pytest

from skytwin.api.flying import fly
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.flight.cameras.twin import TwinCameras
from skytwin_hil.flight.runner import run_episode
from skytwin_hil.interfaces.native import Stop, Velocity
from skytwin_hil.policies import adapt
from skytwin_hil.tasks import generate_task
from skytwin_replay.episode.mcap.reader import read_recording
from tests.hil.tasks.village import village
from tests.support.scenes.yard import TINY, arc_task, flight_of

BLIND = {"kind": "native", "cameras": []}


class Gambler:
    def __init__(self):
        self.weight = random.random()

    def act(self, observation):
        drawn = self.weight, random.random(), np.random.rand()  # noqa: NPY002
        return Velocity(drawn) if observation.step < 3 else Stop()


def test_a_policy_that_draws_repeats_its_flight_and_the_callers_stream_goes_on(yard, tmp_path):
    def actions(seed):
        result = fly(yard.source, "landing", Gambler, out=tmp_path, interface=BLIND, seed=seed)
        return [each.action for each in read_recording(tmp_path / f"{result.name}.mcap").decisions]

    first = actions(2**40 + 1)
    random.seed(77)
    assert first == actions(2**40 + 1) != actions(2)
    assert random.random() == random.Random(77).random()


@pytest.mark.parametrize("kind", ["landing", "orbit-h"])
def test_one_seed_gives_each_named_target_its_own_start_and_heading(tmp_path, kind):
    scene = village(tmp_path)
    places = {place.name: place.position_m for place in (*scene.landmarks, *scene.objects)}
    routes = {name: generate_task(kind, scene, 4, target=name).route for name in places}
    offsets_m = {tuple((r.positions_m[0] - places[n])[:2].round(3)) for n, r in routes.items()}
    headings = {round(route.yaw_rad[0], 3) for route in routes.values()}
    assert len(offsets_m) == len(headings) == len(places) > 1
    for name, route in routes.items():
        respelt = generate_task(kind, scene, 4, target=f"The {name.upper()}").route
        assert np.array_equal(respelt.positions_m, route.positions_m)


def test_a_renderer_that_fails_as_a_policy_looks_is_not_the_policys_error(yard, monkeypatch):
    class Broken:
        name = "broken"

        def render(self, cameras):
            raise RuntimeError("CUDA out of memory")

    flight = flight_of(yard, arc_task(3), TINY, None)
    monkeypatch.setattr(flight._cameras, "source", TwinCameras(yard, shared=Broken()))
    with pytest.raises(SkyTwinError, match="could not be rendered: CUDA"):
        run_episode(flight, adapt(lambda observation: dict(observation.images), "native"))
    assert flight.ending == "interrupted"
