from concurrent.futures import ThreadPoolExecutor

import pytest

from skytwin_eval.suites.workers.batching import BatchingRenderer


class Doubling:
    name = "doubling"

    def __init__(self):
        self.calls = []

    def render(self, cameras):
        self.calls.append(sorted(cameras))
        return [camera * 2 for camera in cameras]


def test_flights_share_one_call_and_each_gets_its_own_images():
    renderer = Doubling()
    batching = BatchingRenderer(renderer, flights=3, wait_s=60)
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(batching.render, [[1], [2, 3], [4]])) == [[2], [4, 6], [8]]
    assert renderer.calls == [[1, 2, 3, 4]]


def test_a_flight_does_not_wait_long_for_others_that_are_not_looking():
    assert BatchingRenderer(Doubling(), flights=8).render([5]) == [10]


def test_every_flight_of_a_batch_hears_of_a_failure():
    batching = BatchingRenderer(Doubling(), flights=2, wait_s=60)
    with ThreadPoolExecutor(2) as pool:
        for answer in [pool.submit(batching.render, [None]) for _ in range(2)]:
            with pytest.raises(TypeError):
                answer.result()
