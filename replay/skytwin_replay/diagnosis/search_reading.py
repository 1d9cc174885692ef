"""What a search did, measured once for its cause, its story and its findings."""

from dataclasses import dataclass

from skytwin_replay.episode import Episode
from skytwin_replay.places import Places
from skytwin_replay.rules import Rules
from skytwin_scene.sweep import Sweep


@dataclass(frozen=True, eq=False)
class Search:
    episode: Episode
    rules: Rules


def read_search(episode: Episode, sweep: Sweep | None, rules: Rules, places: Places) -> Search:
    """Measure a search. The sweep brings the mesh, and the time of any contact with it."""
    return Search(episode, rules)
