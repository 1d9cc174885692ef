"""What `skytwin probe` has kept about an episode, and about the policies of its run."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from skytwin_core.geometry.polyline import distances_m
from skytwin_core.utils.arrays import Floats
from skytwin_replay.episode.episode import Episode
from skytwin_replay.runs.probes.files import probes_beside
from skytwin_replay.runs.probes.result import HeatMap, Probe, ProbedStep
from skytwin_replay.runs.run import Run
from skytwin_viewer.model.episode.view import EpisodeView

_ON_TRACK_M, _AROUND_S = 1.0, 5.0
_NO_CHANGE_M = 0.001


@dataclass(frozen=True)
class AskedStep:
    """A probed step of an episode, with the policy that answered."""

    policy: str
    probed: ProbedStep


@dataclass(frozen=True)
class EpisodeProbes:
    """The probes that lie beside an episode."""

    whole: tuple[Probe, ...] = ()
    """Those that looked for findings, with any of the policy that flew it first."""
    steps: tuple[AskedStep, ...] = ()
    """The newest first."""
    notes: tuple[str, ...] = ()
    """What the probes of single steps could not establish."""


def probes_of(view: EpisodeView) -> EpisodeProbes:
    """Return the probes beside an episode, and in the folders from there up to its run."""
    entry = view.entry
    probes = probes_beside(_folders_above(entry.run, [entry.source.path]))
    steps: dict[tuple[str, int], AskedStep] = {}
    for probe in probes:
        for step in filter(lambda step: _is_step_of(view, step), probe.steps):
            steps.setdefault((probe.policy, step.step), AskedStep(probe.policy, step))
    whole = [probe for probe in probes if probe.only_step is None]
    whole.sort(key=lambda probe: not is_flown_by(view.episode, probe.policy))
    notes = [
        f"From probing step {probe.only_step}: {note}"
        for probe in probes
        if probe.only_step is not None and entry.result.name in probe.episodes
        for note in probe.notes
    ]
    return EpisodeProbes(tuple(whole), tuple(steps.values()), tuple(notes))


def whole_probes_of(run: Run) -> list[Probe]:
    """Return the probes that looked for findings, and asked about any of a run's episodes."""
    names = {result.name for result in run.results}
    probes = probes_beside(_folders_above(run, (source.path for source in run.sources)))
    return [p for p in probes if p.only_step is None and not names.isdisjoint(p.episodes)]


def is_flown_by(episode: Episode, policy: str) -> bool | None:
    """Return whether an episode names the policy that a probe asked, or None if it names none."""
    if (own := episode.metadata.flown.policy) is None:
        return None
    names = [name for name in own.settings.values() if isinstance(name, str)] or [own.kind]
    return any(f" {name} " in f" {policy} " for name in names)


def heat_shares(heat_map: HeatMap) -> Floats:
    """Return each cell's change beyond the noise, as a share of the largest."""
    beyond_m = np.array(heat_map.change_m) - heat_map.noise_m
    beyond_m[beyond_m < _NO_CHANGE_M] = 0
    return np.asarray(beyond_m / beyond_m.max(initial=_NO_CHANGE_M))


def _folders_above(run: Run, episodes: Iterable[Path]) -> set[Path]:
    """Return the run's paths, and all from there down to these episodes."""
    tops = {*run.paths, *(run.variant_of or ())}
    found = set(tops)
    for episode in episodes:
        path = episode if episode.suffix != ".mcap" or episode in tops else episode.parent
        while path not in found and any(map(path.is_relative_to, tops)):
            found.add(path)
            path = path.parent
    return found


def _is_step_of(view: EpisodeView, step: ProbedStep) -> bool:
    """Return whether it was probed in this flight. Another flight may have its name and task."""
    result, episode = view.entry.result, view.episode
    if (step.episode, step.task_id) != (result.name, result.key) or not step.answers:
        return False
    told_m = step.answers[0].position_m
    tracks = [track for track in (episode.estimated, episode.true) if track is not None]
    around = [track.positions_m[np.abs(track.t_s - step.t_s) < _AROUND_S] for track in tracks]
    return told_m is None or any(
        len(path_m) and distances_m(np.array([told_m]), path_m)[0] < _ON_TRACK_M
        for path_m in around
    )
