"""The expert on the quadrotor, as the tests and the benchmark fly it."""

from skytwin_hil.flight.flight import Flight
from skytwin_hil.flight.runner import run_episode
from skytwin_hil.policies.expert import Expert
from skytwin_replay.analysis.analyse import analyse
from skytwin_replay.episode.config import ComponentConfig, FlightSpec
from skytwin_replay.episode.mcap.reader import read_recording
from skytwin_replay.episode.scoring_config import ScoringConfig

GUSTY = {"speed_m_s": 5.0, "from_deg": 270.0, "gust_m_s": 1.5}
SET_UPS = [(frame, pacing) for frame in ("iris", "matrice-350") for pacing in ("settle", "stream")]


def fly_expert(scene, task, seed, path, **settings):
    """The recorded episode and its analysis. The expert needs no pictures, so none is rendered."""
    blind, vehicle = (
        ComponentConfig("native", {"cameras": []}),
        ComponentConfig("quadrotor", settings),
    )
    spec = FlightSpec(scene.source, task.kind, seed=seed, interface=blind, vehicle=vehicle)
    run_episode(Flight(spec, path, scene=scene, task=task), Expert())
    episode = read_recording(path)
    return episode, analyse(episode, scene.mesh, ScoringConfig())
