import sys
import threading
import time

import numpy as np
import pytest

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.flight.runner import result_of, run_episode
from skytwin_hil.interfaces.native import Velocity, Waypoint
from skytwin_hil.policies.base import Answer
from skytwin_hil.policies.expert import Expert
from skytwin_hil.vehicles.errors import PolicyError
from skytwin_replay.analysis.analyse import analyse
from skytwin_replay.episode.config import ComponentConfig
from skytwin_replay.episode.mcap.reader import read_recording
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_scene.scene import Scene
from tests.support.scenes.yard import TINY, Scripted, arc_task, flight_of, flown, playing

HUGE = ComponentConfig("huge-bench", {"exec_steps": 1})


def failing_at_step_2(fail, good=Velocity((1, 0, 0))):  # noqa: B008
    policy = Scripted(lambda seen: fail() if len(policy.seen) == 3 else good)
    return policy


def raising(error):
    def fail(*arguments):
        raise error

    return fail


def verdict_of(yard, path, policy, interface=TINY, **spec):
    flight = flight_of(yard, arc_task(), interface, path, **spec)
    run_episode(flight, policy)
    episode, result = read_recording(path), result_of(flight)
    assert episode.finished
    assert (result.success, result.diagnosis.cause) == (False, episode.ending)
    return episode


@pytest.mark.parametrize(
    ("fail", "text"),
    [
        (lambda: 1 / 0, "ZeroDivisionError: division by zero (" + __file__),
        (lambda: sys.exit(3), "sys.exit(3)"),
        (raising(TimeoutError("its own")), "TimeoutError: its own"),
        (raising(ValueError("half a pair: \ud83d")), "half a pair"),
        (lambda: None, "not NoneType"),
        (lambda: Waypoint((0, np.nan, 0), 0), "NaN"),
        (lambda: Waypoint((0, 0), 0), "shape (3,), not (2,)"),
        (lambda: Waypoint((0, 0, 9), "north"), "should be numbers"),
        (lambda: Velocity((1e300, 0, 0)), "absurdly large"),
        (lambda: Velocity((1, 0, 0), frame="ned"), "'scene' or 'body'"),
        (lambda: {"waypoint": {"x": 1}}, "no waypoint action"),
    ],
)
def test_a_failing_policy_gets_a_verdict_and_keeps_its_steps(yard, path, fail, text):
    episode = verdict_of(yard, path, failing_at_step_2(fail))
    assert (episode.ending, len(episode.step_t_s)) == ("policy_error", 3)
    assert text in episode.events[-1].text


@pytest.mark.parametrize(
    ("reply", "text"),
    [
        ({"actions": np.full((20, 4), np.nan)}, "NaN"),
        ({"actions": np.zeros((20, 7))}, "not (20, 7)"),
        ({"actions": np.zeros((1, 20, 4))}, "not (1, 20, 4)"),
        ({"actions": np.zeros((0, 4))}, "not (0, 4)"),
        ({"actions": [[1, 2, 3, 4], [1]]}, "array of numbers"),
        ({"action": np.zeros(4)}, "no `actions`"),
    ],
)
def test_an_unflyable_chunk_is_kept_as_the_raw_reply(yard, path, reply, text):
    episode = verdict_of(yard, path, playing([reply]), HUGE)
    assert text in episode.events[-1].text
    assert episode.decisions[-1].reply == repr(reply)


@pytest.mark.parametrize(
    "fail", [lambda: Answer("up?", "I would go up."), raising(PolicyError("No.", "I would go up."))]
)
def test_a_models_own_words_are_kept(yard, path, fail):
    last = verdict_of(yard, path, failing_at_step_2(fail)).decisions[-1]
    assert (last.step, last.action, last.reply) == (2, None, "I would go up.")


def test_a_late_answer_is_never_flown(yard, path):
    release = threading.Event()
    policy = failing_at_step_2(lambda: release.wait() and Velocity((0, 0, 9)))
    episode = verdict_of(yard, path, policy, policy_timeout_s=0.5, frames="none")
    release.set()
    assert (episode.ending, len(episode.step_t_s)) == ("policy_stall", 3)
    assert "within 0.5 s" in episode.events[-1].text


def test_warming_up_has_a_bound_of_its_own(yard, path):
    class Slow(Expert):
        def start(self, observation, flight):
            time.sleep(0.7)
            super().start(observation, flight)

    assert flown(path, yard, arc_task(3), Slow(), policy_timeout_s=0.5).ending == "stop"
    episode = verdict_of(yard, path.with_stem("late"), Slow(), warm_up_timeout_s=0.05)
    assert "did not warm up" in episode.events[-1].text


def test_every_call_reaches_a_policy_on_one_thread(yard, path):
    threads = set()
    policy = Scripted(lambda seen: threads.add(threading.current_thread()) or Velocity((1, 0, 0)))
    policy.start = lambda seen, flight: threads.add(threading.current_thread())
    flown(path, yard, arc_task(3), policy)
    assert len(threads) == 1


def test_an_interrupt_leaves_a_finished_file(yard, path):
    with pytest.raises(KeyboardInterrupt):
        flown(path, yard, arc_task(), failing_at_step_2(raising(KeyboardInterrupt())))
    episode = read_recording(path)
    assert (episode.finished, episode.ending, len(episode.step_t_s)) == (True, "interrupted", 3)
    diagnosis = analyse(episode, None, ScoringConfig()).diagnosis
    assert (diagnosis.cause, diagnosis.layer) == ("interrupted", None)


def test_a_flight_that_cannot_begin_leaves_no_file(yard, path):
    refusing = Expert()
    refusing.start = raising(SkyTwinError("Nothing listens there."))
    with pytest.raises(SkyTwinError, match="Nothing listens"):
        flown(path, yard, arc_task(), refusing)
    with pytest.raises(SkyTwinError, match="neither splats nor a mesh"):
        flown(path, Scene("bare", "bare"), arc_task(), Expert())
    assert list(path.parent.iterdir()) == []


def test_an_earlier_episode_is_never_overwritten(yard, path):
    path.write_bytes(b"earlier")
    for _ in range(2):
        run_episode(flight_of(yard, arc_task(3), TINY, path), Expert())
    assert path.read_bytes() == b"earlier"
    assert read_recording(path.with_stem("flight-3")).ending == "stop"
