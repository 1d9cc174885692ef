"""An episode as a table, with a row for each valid pose. See docs/reference/export.md."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from skytwin.export import Choices, Exporter
from skytwin_core.files.outputs import Content
from skytwin_core.utils.arrays import Bools, Floats, rounded
from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.analysis.time_series import traces
from skytwin_replay.episode.episode import Episode
from skytwin_replay.episode.trajectory import Trajectory
from skytwin_replay.runs.run import AnalysedEpisode, Run

Columns = dict[str, list[str]]

_TRACES = {
    "error": "off_route_m",
    "goal": "to_goal_m",
    "clearance": "clearance_m",
    "speed": "speed_m_s",
}
_HEADER = re.compile(
    "t_s,x_m,y_m,z_m,yaw_rad,pitch_rad,roll_rad,reset,scored(,((estimated|commanded)_[xyz]_m|"
    f"{'|'.join(_TRACES.values())}|step|stage|mode|events|instruction))*\r?\n".encode()
)
_FORMULA_SIGNS = ("=", "+", "-", "@")
_SAME_TIME_S = 1e-6


def export(runs: Sequence[Run], path: Path, choices: Choices) -> None:
    replay, rules = runs[0].replay(0), runs[0].rules_of(0)
    episode, track = replay.episode, replay.episode.best_track
    if track is None or not track.valid.any():
        raise SkyTwinError(
            f"{episode.path}: it holds no path, so there is no track to write. "
            "`skytwin score --json` gives its scores."
        )
    t_s = track.t_s[track.valid]
    scored = (t_s >= episode.scored_span_s[0]) & (t_s <= episode.scored_span_s[1])
    columns = _poses(track) | {"scored": _flags(scored)} | _other_tracks(episode, t_s)
    for name, trace in traces(episode, replay.analysis, rules).items():
        if name in _TRACES:
            values = np.interp(t_s, trace.t_s, trace.values)
            columns[_TRACES[name]] = _numbers(np.where(scored, values, np.nan))
    columns |= _words(replay, t_s, scored)
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows(zip(*columns.values(), strict=True))


def is_export(content: Content) -> bool:
    """Return whether `export` wrote the first line, and nobody has added a column to it."""
    return bool(_HEADER.fullmatch(content.readline()))


def _poses(whole: Trajectory) -> Columns:
    jumps = whole.resets | np.append(False, ~whole.valid[:-1])
    track = whole[whole.valid]
    w, x, y, z = track.wxyz.T
    values = {
        "t_s": track.t_s,
        **dict(zip(("x_m", "y_m", "z_m"), track.positions_m.T, strict=True)),
        "yaw_rad": track.yaw_rad,
        "pitch_rad": np.arcsin(np.clip(2 * (w * y - x * z), -1, 1)),
        "roll_rad": np.arctan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y)),
    }
    columns = {name: _numbers(column) for name, column in values.items()}
    return columns | {"reset": _flags(jumps[whole.valid])}


def _other_tracks(episode: Episode, t_s: Floats) -> Columns:
    columns = {}
    for name, track in (("estimated", episode.estimated), ("commanded", episode.commanded)):
        if track is not None and len(track) and track is not episode.best_track:
            for axis, values in zip("xyz", _known_positions_m(track, t_s).T, strict=True):
                columns[f"{name}_{axis}_m"] = _numbers(values)
    return columns


def _known_positions_m(track: Trajectory, t_s: Floats) -> Floats:
    """Interpolate positions. They are NaN past the ends, beside invalid rows and across resets."""
    before = np.searchsorted(track.t_s, t_s + _SAME_TIME_S) - 1
    after = np.searchsorted(track.t_s, t_s - _SAME_TIME_S)
    valid, resets = np.append(track.valid, False), np.append(track.resets, False)
    known = valid[before] & valid[after] & ~(resets[after] & (after > before))
    if not known.any():
        return np.full((len(t_s), 3), np.nan)
    return np.where(known[:, None], track[track.valid].positions_at(t_s), np.nan)


def _words(replay: AnalysedEpisode, t_s: Floats, scored: Bools) -> Columns:
    """Return the columns of text, without any that would be empty."""
    episode, progress = replay.episode, replay.analysis.progress
    steps_s = () if episode.step_t_s is None else episode.step_t_s
    stages = [(s.span_s[0], s.name) for s in (progress.stages if progress else ()) if s.span_s]
    columns = {
        "step": _held(((at_s, str(step)) for step, at_s in enumerate(steps_s)), t_s, scored),
        "stage": _held(stages, t_s, scored),
        "mode": _held(((e.t_s, e.text) for e in episode.events if e.kind == "mode"), t_s, True),
        "events": _events(episode, t_s),
        "instruction": [episode.task.instruction] + [""] * (len(t_s) - 1),
    }
    return {name: list(map(_as_text, cells)) for name, cells in columns.items() if any(cells)}


def _held(changes: Iterable[tuple[float, str]], t_s: Floats, wanted: Bools | bool) -> list[str]:
    """Return the latest value at each time."""
    ordered = sorted(changes, key=lambda change: change[0])
    texts = ["", *(text for _, text in ordered)]
    rows = np.searchsorted([at_s for at_s, _ in ordered], t_s + _SAME_TIME_S)
    return [texts[row] for row in rows * wanted]


def _events(episode: Episode, t_s: Floats) -> list[str]:
    """Return the column of events. Each goes in the first row at or after its time."""
    found = defaultdict(list)
    for event in episode.events:
        row = min(int(np.searchsorted(t_s, event.t_s - _SAME_TIME_S)), len(t_s) - 1)
        found[row].append(f"{event.kind}: {event.text}" if event.text else event.kind)
    return [" | ".join(found.get(row, ())) for row in range(len(t_s))]


def _as_text(cell: str) -> str:
    """Put text on one line, with the apostrophe that keeps a spreadsheet from running it."""
    if not cell.isprintable():
        cell = "".join(c if c.isprintable() else " " for c in cell)
    # Where commas are decimal, a spreadsheet starts a new cell at each semicolon.
    parts = cell.split(";")
    return ";".join(f"'{p}" if p.lstrip(' "').startswith(_FORMULA_SIGNS) else p for p in parts)


def _numbers(values: Floats) -> list[str]:
    return [f"{rounded(value, 6):.6f}" if value == value else "" for value in values.tolist()]


def _flags(values: Bools) -> list[str]:
    return [str(int(value)) for value in values.tolist()]


EXPORTER = Exporter(what="a CSV track", write=export, is_export=is_export, holds_one=True)
