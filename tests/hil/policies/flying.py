"""Flying a policy that is named as plain data, in the yard."""

from mcap.reader import make_reader

from skytwin_hil.flight.runner import run_episode
from skytwin_hil.policies import make_policy
from skytwin_replay.episode.config import ComponentConfig
from skytwin_replay.episode.mcap.reader import read_recording
from tests.support.scenes.yard import flight_of

HUGE_BENCH = ComponentConfig("huge-bench")
AERIALDOJO = ComponentConfig("aerialdojo", {"cameras": ["0"]})


def fly_part(path, scene, task, part, interface, **spec):
    policy = make_policy(part, interface.kind)
    try:
        run_episode(flight_of(scene, task, interface, path, policy=part, **spec), policy)
    finally:
        policy.close()
    return read_recording(path)


def stored_bytes(path):
    """Every message of an episode file, unpacked."""
    with path.open("rb") as file:
        return b"".join(message.data for _, _, message in make_reader(file).iter_messages())
