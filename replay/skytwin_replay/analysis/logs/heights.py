"""What a log's heights count from. Many programs call a height above the take-off an altitude."""

import math
from dataclasses import replace

import numpy as np

from skytwin_core.geometry.local_frame import SceneFromLocal
from skytwin_core.utils.validation import plain
from skytwin_replay.analysis.logs.registration import Placement, moved
from skytwin_replay.episode.episode import Episode

AT_ZERO_M = 0.5
"""An altitude that begins this near to zero begins at the take-off, whatever it counts from."""


def with_known_takeoff(episode: Episode, given: Placement) -> Episode:
    """Return a log with its heights counted from the take-off, if it or the user says they are."""
    logged, flown = episode.metadata.log, episode.flown
    if logged is None or flown is None or logged.in_scene_frame or logged.ground_z_m is not None:
        return episode
    origin = logged.origin
    origin_m = origin.height_m if origin and origin.height_m is not None else math.nan
    begins_at_zero = abs(origin_m + flown.positions_m[0, 2]) <= AT_ZERO_M
    if not (given.heights_from == "takeoff" if given.heights_from is not None else begins_at_zero):
        return episode
    raised = moved(episode, SceneFromLocal(np.eye(3), np.nan_to_num([0.0, 0.0, origin_m])))
    logged = replace(logged, origin=origin and replace(origin, height_m=None), ground_z_m=0.0)
    return raised.with_settings(log=plain(logged))
