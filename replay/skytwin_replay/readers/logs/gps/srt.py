"""The subtitles that a DJI aircraft writes beside a video, in each model's dialect."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from skytwin_core.files.access import loosely_decoded, read_text
from skytwin_core.utils.arrays import Floats
from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.readers.logs import tracks
from skytwin_replay.readers.logs.gps.footage import with_video
from skytwin_replay.readers.logs.log import CUT_OFF, Log, LogFormat
from skytwin_replay.readers.logs.rows import gps_positions, log_of

MOST_CUES = 1_000_000
NO_POSITIONS = (
    "a subtitle file that holds no timed positions. Some DJI aircraft write only the camera's "
    "settings there. Give the flight record as CSV instead."
)

_N = r"([-+]?\d{1,9}(?:[.,]\d{1,20})?)"
"""A number that stands alone. In a list, a comma always parts two numbers."""
_LISTED = r"\s*([-+]?\d{1,9}(?:\.\d{1,20})?)"
_CUE = re.compile(r"^\s?(\d{1,4}):(\d\d):(\d\d)[,.](\d{1,3}) *-->.*", re.MULTILINE)
_TRIPLE = rf"\s*\({_LISTED}°?,{_LISTED}°?,{_LISTED}°?\)"
_PATTERNS = {
    "latitude": rf"\blatitude\s*:\s*{_N}",
    "longitude": rf"\blongt?itude\s*:\s*{_N}",
    "gps": rf"\b(?:GPS|RTK)\s*\({_LISTED},{_LISTED}(?:,{_LISTED}(?-i:(M))?)?",
    "home": rf"\bHOME\s*\({_LISTED},{_LISTED}",
    "height": rf"\b(?:rel_alt\s*:|BAROMETER\s*[:(]|Hb:|H[\s:=])\s*{_N}\s?(ft)?",
    "altitude": rf"\b(?:abs_alt|altitude)\s*:\s*{_N}\s?(ft)?",
    "body": rf"\bF\.PRY{_TRIPLE}",
    "gimbal": rf"\bG\.PRY{_TRIPLE}",
    "yaw": rf"\b(?:drone_|drone:\s*)yaw\s*:\s*{_N}",
    "gimbal_yaw": rf"\bgb_yaw\s*:\s*{_N}",
    "gimbal_pitch": rf"\bgb_pitch\s*:\s*{_N}",
    "focal": rf"\bfocal_len\s*:\s*{_N}",
}
_FIELDS = {name: re.compile(pattern, re.IGNORECASE) for name, pattern in _PATTERNS.items()}
_UNIT_MARKS = {"ft": "1", "m": "1"}
_FOOT_M = 0.3048
_LONGEST_HOLD_S, _LONGEST_COARSE_HOLD_S = 0.5, 10.0
_COARSE = (
    "It gives latitudes and longitudes to four decimals, which is 11 m, so the path is smoothed "
    "and may be several metres out."
)


def has_cues(head: bytes) -> bool:
    return bool(_CUE.search(loosely_decoded(head)))


def is_dji_srt(head: bytes) -> bool:
    return has_cues(head) and bool(re.search(r"latitude\s*:|(GPS|RTK)\s*\(", loosely_decoded(head)))


def read_srt(files: Sequence[Path]) -> list[Log]:
    """Return a log for each recording in a file. Where the time starts again, another begins."""
    (path,) = files
    text = read_text(path, "subtitle file")
    if text.count("-->") > MOST_CUES:
        raise SkyTwinError(f"{path}: it has more than {MOST_CUES:,} cues, the limit. Split it.")
    cues = list(_CUE.finditer(text))
    t_s = np.array([3600 * int(c[1]) + 60 * int(c[2]) + float(f"{c[3]}.{c[4]}") for c in cues])
    ends = [cue.start() for cue in cues[1:]] + [len(text)]
    texts = [text[cue.end() : end][:2000].strip() for cue, end in zip(cues, ends, strict=False)]
    # The last number of a cue that is cut off may have lost digits.
    cut_off = len(texts) > 1 and not text.endswith("\n") and _signs(texts[-1]) < _signs(texts[-2])
    starts = [0, *(np.flatnonzero(np.diff(t_s) < 0) + 1).tolist(), len(texts) - cut_off]
    logs = [_log(path, t_s[a:b], texts[a:b], len(starts) == 2) for a, b in pairwise(starts)]
    return [*logs[:-1], replace(logs[-1], damage=CUT_OFF if cut_off else None)]


def _signs(text: str) -> int:
    """Return how many brackets and colons a cue has. Whole cues of one file have as many."""
    return sum(map(text.count, ":])>"))


def _log(path: Path, t_s: Floats, texts: Sequence[str], has_one_video: bool) -> Log:
    fields = {name: _values(pattern, texts) for name, pattern in _FIELDS.items()}
    degrees, home_deg = _degrees(fields)
    if not (fixed := tracks.on_earth(degrees)).any():
        raise SkyTwinError(f"{path}: this is {NO_POSITIONS}")
    altitude_m, height_m = (_metres(fields[name]) for name in ("altitude", "height"))
    if altitude_m is None and height_m is None:
        raise SkyTwinError(
            f"{path}: these DJI subtitles give no height. Give the flight record as CSV instead."
        )
    is_coarse = (np.round(degrees[fixed], 4) == degrees[fixed]).all()
    hold_s = _LONGEST_COARSE_HOLD_S if is_coarse else _LONGEST_HOLD_S
    for axis in (0, 1):
        degrees[fixed, axis] = _between_updates(t_s[fixed], degrees[fixed, axis], hold_s)
    positions = gps_positions(degrees, altitude_m, height_m, home_deg)
    if positions.ground_z_m is None and altitude_m is not None:
        positions.local_m[:, 2] = altitude_m  # Some models count this one from the take-off.

    pitch_deg, roll_deg, _ = np.nan_to_num(fields["body"]).T
    aim_deg = np.fmax(fields["gimbal"][:, ::2], np.c_[fields["gimbal_pitch"], fields["gimbal_yaw"]])
    yaw_deg = _first_known(fields["body"][:, 2], fields["yaw"][:, 0], aim_deg[:, 1])
    wxyz = None
    if np.isfinite(yaw_deg[fixed]).all():
        wxyz = tracks.wxyz_from_ned_euler(*np.radians([yaw_deg, pitch_deg, roll_deg]))
    resets = np.zeros(len(t_s), dtype=bool) if is_coarse else None  # Rounding looks like jumps.
    log = log_of("DJI subtitles", t_s, positions, wxyz, resets=resets)
    log = replace(log, is_coarse=True, notes=(_COARSE, *log.notes)) if is_coarse else log
    aim_deg[:, 1] = yaw_deg - aim_deg[:, 1]
    return with_video(log, path, t_s, aim_deg, fields["focal"][:, 0]) if has_one_video else log


def _values(pattern: re.Pattern[str], texts: Sequence[str]) -> Floats:
    """Return a row of a pattern's groups for each cue. A unit is 1, and what is absent is NaN."""
    values = np.full((len(texts), pattern.groups), np.nan)
    # A file keeps to its dialect, so a field that a sample of its cues lack is not looked for.
    if any(map(pattern.search, [*texts[:: len(texts) // 200 + 1], *texts[-1:]])):
        for row, found in enumerate(map(pattern.search, texts)):
            if found:
                words = (word.lower().replace(",", ".") for word in found.groups("nan"))
                values[row] = [float(_UNIT_MARKS.get(word, word)) for word in words]
    return values


def _degrees(fields: dict[str, Floats]) -> tuple[Floats, Floats | None]:
    """Return each cue's latitude and longitude, and the home point's if it is known.

    In `GPS(a, b, c)` the longitude comes first, except on a Matrice, whose `c` ends in `M`.
    """
    gps = fields["gps"]
    order = [0, 1] if np.isfinite(gps[:, 3]).any() else [1, 0]
    if (np.abs(gps[:, order[0]]) > 90).any():
        order.reverse()
    degrees = np.fmax(gps[:, order], np.c_[fields["latitude"], fields["longitude"]])
    homes_deg = fields["home"][:, order]
    return degrees, next(iter(homes_deg[tracks.on_earth(homes_deg)]), None)


def _metres(field: Floats) -> Floats | None:
    value, in_feet = field.T
    return np.where(in_feet == 1, _FOOT_M, 1.0) * value if np.isfinite(value).any() else None


def _first_known(*series: Floats) -> Floats:
    return next((values for values in series if np.isfinite(values).any()), series[0])


def _between_updates(t_s: Floats, values: Floats, longest_s: float) -> Floats:
    """Return values that glide from each update to the next, over at most `longest_s`.

    There is a cue for every frame, and the position in it is repeated until the receiver's next.
    """
    changed = np.append(True, np.diff(values) != 0)
    next_s = np.minimum.accumulate(np.where(changed, t_s, np.inf)[::-1])[::-1]
    kept = changed | (next_s - t_s >= longest_s)
    return np.asarray(np.interp(t_s, t_s[kept], values[kept]))


SRT = LogFormat(
    description="DJI's SRT subtitles", matches=lambda _, head: is_dji_srt(head), read=read_srt
)
