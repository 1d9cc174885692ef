"""Scoring a flight that has just ended, from its file, exactly as `score` would."""

from skytwin_hil.flight.flight import Flight
from skytwin_replay.analysis.result import Result
from skytwin_replay.episode.mcap.reader import read_recording
from skytwin_replay.episode.scene_resolver import SceneResolver
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.readers.base import LoadOptions
from skytwin_replay.runs.run import replay_of


def rules_of(flight: Flight) -> ScoringConfig:
    """Return the rules that a flight is judged by."""
    return flight.spec.rules or ScoringConfig(body_radius_m=flight.spec.body_radius_m)


def result_of(flight: Flight) -> Result:
    assert flight.path is not None, "only a recorded flight can be scored"
    replay = replay_of(
        read_recording(flight.path), LoadOptions(SceneResolver(flight.scene)), rules_of(flight)
    )
    return Result.of(replay.episode, flight.path.stem, replay.analysis)


def was_aborted(result: Result) -> bool:
    """Flying badly, even into a wall, is still a flight carried out."""
    return result.ending not in ("stop", "budget", "contact")
