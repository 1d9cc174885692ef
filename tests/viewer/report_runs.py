"""Small runs for the tests of reports."""

import base64
import gzip
import re

import numpy as np

from skytwin_core.geometry.transforms import Pose
from skytwin_replay.episode.episode import Event
from skytwin_replay.episode.scene_resolver import SceneResolver
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.episode.task import Task
from skytwin_replay.readers.base import LoadOptions
from skytwin_replay.runs.run import load_run
from tests.support import samples

FLIGHTS = {
    "faithful": samples.landing_rows(),
    "veering": samples.veering_rows(),
    "hover": np.tile(samples.landing_rows()[0], (45, 1)),
}


def run_of(path, scene=None, stages=None, tasks=None):
    return load_run(
        [path], LoadOptions(SceneResolver(scene), stages=stages, tasks=tasks, rules=ScoringConfig())
    )


def landings(folder, kinds, mesh=True):
    """One rollout of each kind in `FLIGHTS`. Episode `n` is the same task in every such run."""
    for index, kind in enumerate(kinds):
        samples.write_rollout(folder / "run", index, FLIGHTS[kind], prompt=f"Land on pad {index}.")
    stages = samples.write_sidecar(folder / "stages", len(kinds))
    return run_of(folder / "run", samples.write_yard(folder / "yard") if mesh else None, stages)


def write_log(path, words="Takeoff detected", chatter=0):
    """No task and no steps: 10 m east, a jump of 20 m north, and 10 m east again."""
    recorder = samples.start_recording(path, Task())
    for second in range(21):
        position_m = np.array([second, 20.0 * (second > 10), 5])
        recorder.pose("estimated", second, Pose.level(position_m, 0), reset=second == 11)
    told = [(0, "mode", "Offboard"), (2, "message", words), (15, "mode", "Return")]
    told += [(3 + n / chatter, "message", f"Chatter {n}") for n in range(chatter)]
    for event in told:
        recorder.event(Event(*event))
    recorder.close()
    return path


def cards_in(page):
    """The HTML of each card by its id, with the packed ones unpacked."""
    packs = re.findall(r'<template id="pack\d+">(.*?)</template>', page)
    text = page + "".join(gzip.decompress(base64.b64decode(pack)).decode() for pack in packs)
    return dict(re.findall(r'<article class="card" id="(.*?)">(.*?)</article>', text, re.DOTALL))
