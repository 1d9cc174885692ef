"""Scoring a flight that has just ended, from its file, exactly as `score` would."""

from skytwin_hil.flight import Flight
from skytwin_replay.analysis import analyse
from skytwin_replay.recording.follower import read_recording
from skytwin_replay.result import Result
from skytwin_replay.rules import Rules
from skytwin_replay.unscaled import withheld_if_unscaled
from skytwin_scene.agreement.at_hand import splats_at_hand


def result_of(flight: Flight) -> Result:
    assert flight.path is not None, "only a recorded flight can be scored"
    episode = read_recording(flight.path)
    rules = Rules(body_radius_m=flight.spec.body_radius_m)
    scene = flight.scene
    analysis = analyse(episode, scene.mesh, rules, scene.places, splats_at_hand(scene).store)
    return Result.of(episode, flight.path.stem, withheld_if_unscaled(analysis, scene))


def was_aborted(flight: Flight) -> bool:
    """Flying badly, even into a wall, is still a flight carried out."""
    return flight.ending not in ("stop", "budget", "contact")
