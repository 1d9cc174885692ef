"""A synthetic flight with all that an autopilot adds: tracks, modes, messages and a fence."""

import numpy as np

from skytwin_core.geometry.transforms import Pose
from skytwin_replay.episode.episode import Event
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.readers.base import LoadOptions
from skytwin_replay.runs.run import load_run
from skytwin_viewer.app.state import ViewState
from skytwin_viewer.model.catalog import Catalog
from tests.support.samples import landing_task, start_recording

START_S = 10.0
INVALID_S = (13.0, 14.0)
RESET_S = 16.0
LAG_M, BIAS_M, JUMP_M = 0.8, 0.5, 2.0
"""Commanded is this far above estimated, and that so far north of true, and more after a reset."""


def folder_catalog(*folders):
    return Catalog([load_run([folder], LoadOptions(rules=ScoringConfig())) for folder in folders])


def opened(folder):
    state = ViewState(folder_catalog(folder).snapshot)
    state.open_most_relevant()
    return state


def settings_of(vehicle="px4", **more):
    spec = {"policy": {"kind": "expert", "settings": {}}, "vehicle": {"kind": vehicle}}
    return {"spec": spec, "aircraft": {"version": "1.16.0"}, **more}


def begin(path, task=None, **header):
    """Up to the start of the task, from a metre above the ground beneath it."""
    task = task or landing_task()
    recorder = start_recording(path, task, **({"settings": settings_of()} | header))
    recorder.event(Event(0, "mode", "Hold"))
    recorder.event(Event(0.5, "armed"))
    recorder.event(Event(1, "mode", "Offboard"))
    _climb(recorder, task.route.pose(0), np.arange(0, 50) / 5, up=True)
    return recorder


def fly(recorder, task=None):
    """Along the route, with a hole and then a jump in the estimate. Returns when it ended."""
    route = (task or landing_task()).route
    for step in range(len(route)):
        t_s, true = START_S + step / 5, route.pose(step)
        north_m = BIAS_M + JUMP_M * (t_s >= RESET_S)
        valid = not INVALID_S[0] <= t_s < INVALID_S[1]
        estimated = _moved(true, (0, north_m if valid else 700, 0))
        recorder.pose("true", t_s, true)
        recorder.pose("estimated", t_s, estimated, valid=valid, reset=t_s == RESET_S)
        recorder.pose("commanded", t_s, _moved(true, (0, north_m, LAG_M)))
        recorder.pose("sent", t_s, _moved(true, (0, north_m, LAG_M / 2)))
        recorder.step(t_s, step)
    recorder.end(t_s, "stop")
    return t_s


def land(recorder, end_s, task=None):
    route = (task or landing_task()).route
    recorder.event(Event(end_s + 1, "mode", "Land"))
    _climb(recorder, route.pose(len(route) - 1), end_s + np.arange(1, 26) / 5, up=False)


def record(path, events=(), **header):
    recorder = begin(path, **header)
    for event in events:
        recorder.event(event)
    land(recorder, fly(recorder))
    recorder.close()


def _climb(recorder, top, times_s, up):
    depths_m = np.linspace(0, top.position_m[2] - 1, len(times_s) + 1)[1:]
    for t_s, depth_m in zip(times_s, depths_m[::-1] if up else depths_m, strict=True):
        recorder.pose("true", t_s, _moved(top, (0, 0, -depth_m)))
        recorder.pose("estimated", t_s, _moved(top, (0, BIAS_M + JUMP_M * (not up), -depth_m)))


def _moved(pose, by_m):
    return Pose(pose.position_m + by_m, pose.wxyz)
