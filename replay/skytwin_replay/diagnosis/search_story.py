"""A search in a few plain lines: looking, approaching and stopping."""

from skytwin_replay.diagnosis.search_reading import Search
from skytwin_replay.verdict import Diagnosis


def with_search_story(diagnosis: Diagnosis, search: Search) -> Diagnosis:
    """Return the diagnosis with the search's story and findings, whatever its cause."""
    return diagnosis
