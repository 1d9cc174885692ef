"""Watching a real aircraft in the twin, with no policy and no command."""

import time

from skytwin_hil.flight.flight import Flight
from skytwin_replay.episode.episode import NOMINAL_STEP_S


def watch(flight: Flight) -> None:
    """Until Ctrl-C, which is its proper end, or until the link is lost. A gap is only marked."""
    flight.reset()
    try:
        while flight.ending is None:
            due_s = time.monotonic() + NOMINAL_STEP_S
            flight.keep_up()
            flight.observe()
            time.sleep(max(due_s - time.monotonic(), 0))
    except KeyboardInterrupt:
        flight.abort("stop", "The dry run was ended.")
