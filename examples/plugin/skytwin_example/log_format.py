"""A log format: text with a line for each pose, as in hop.tracklog."""

from codecs import BOM_UTF8
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from skytwin import SkyTwinError
from skytwin.plugins import Log, LogFormat, Trajectory


def is_tracklog(path: Path, head: bytes) -> bool:
    """Return whether a file is a tracklog, from its first bytes. Its name does not matter."""
    return head.removeprefix(BOM_UTF8).startswith(b"# tracklog 1")


def read_tracklog(files: Sequence[Path]) -> list[Log]:
    """Return the one log that a tracklog holds."""
    (path,) = files
    try:
        t_s, *east_north_up_m, yaw_deg = np.loadtxt(
            path, usecols=range(5), ndmin=2, unpack=True, encoding="utf-8-sig"
        )
    except ValueError as error:
        # A SkyTwinError blames the file. Any other error is reported as a fault of the plugin.
        raise SkyTwinError(f"{path}: each line needs five numbers ({error}).") from None
    if not (np.diff(t_s) > 0).all():
        raise SkyTwinError(f"{path}: its times must rise. Sort the lines.")
    flown = Trajectory.level(t_s, np.column_stack(east_north_up_m), np.radians(yaw_deg))
    return [Log(source="tracklog", estimated=flown, in_scene_frame=True)]


TRACKLOG = LogFormat(description="tracklogs", matches=is_tracklog, read=read_tracklog)
