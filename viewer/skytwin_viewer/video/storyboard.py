"""What each frame shows: an opening, the flight with its pauses, the story and the scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from skytwin_viewer.model.episode.story import reading_time_s
from skytwin_viewer.model.episode.view import EpisodeView

LONGEST_PLAY_S = 20.0
"""A longer flight is sped up."""
_OPENING_S, _GLIDE_S, _CLOSING_S = 1.5, 2.0, 7.0
_BRIEF_PAUSE_S, _FULL_PAUSE_S = 1.6, 3.5
_FADE_S = 0.3


@dataclass(frozen=True)
class Pause:
    elapsed_s: float
    flight: int
    kind: str
    """`fault` or `contact`."""
    explained: bool
    """A flight's last pause is the one that gives the verdict."""


@dataclass(frozen=True)
class Beat:
    """One frame."""

    elapsed_s: float
    """Since the start of each flight: side by side, they share a clock."""
    playing: bool = False
    wide: float = 0.0
    """From 0, close to the drone, to 1, the whole flight."""
    pause: Pause | None = None
    closing: bool = False
    card: float = 0.0
    """The opacity of the pause's words, or of the closing cards."""
    story: float = 0.0
    """From 1, where the closing card is the story, to 0, where it is the scores."""


@dataclass(frozen=True)
class VideoStoryboard:
    beats: list[Beat]
    fps: int
    speed: int


def write_script(flights: Sequence[EpisodeView], fps: int) -> VideoStoryboard:
    duration_s = max(shown.span_s[1] - shown.span_s[0] for shown in flights)
    speed = _speed_for(duration_s)

    def seconds(length_s: float) -> list[float]:
        return [frame / fps for frame in range(round(length_s * fps))]

    def played(from_s: float, to_s: float) -> list[Beat]:
        return [Beat(from_s + speed * s, playing=True) for s in seconds((to_s - from_s) / speed)]

    beats = [Beat(0.0, wide=1.0) for _ in seconds(_OPENING_S)]
    beats += [Beat(0.0, wide=1 - _eased(s / _GLIDE_S)) for s in seconds(_GLIDE_S)]
    reached_s = 0.0
    for pause in _pauses(flights):
        beats += played(reached_s, pause.elapsed_s)
        reached_s = pause.elapsed_s
        length_s = _FULL_PAUSE_S if pause.explained else _BRIEF_PAUSE_S
        fades = [_eased(min(s, length_s - s) / _FADE_S) for s in seconds(length_s)]
        beats += [Beat(reached_s, pause=pause, card=fade) for fade in fades]
    beats += played(reached_s, duration_s)
    reading_s = max(reading_time_s(shown.entry.result) for shown in flights)
    story_s = _GLIDE_S + reading_s if reading_s else 0.0
    for s in seconds(story_s + _CLOSING_S):
        wide, card = _eased(s / _GLIDE_S), _eased((s - 0.7 * _GLIDE_S) / (2 * _FADE_S))
        story = 1 - _eased((s - story_s - 1) / (2 * _FADE_S)) if story_s else 0.0
        beats.append(Beat(duration_s, wide=wide, closing=True, card=card, story=story))
    return VideoStoryboard(beats, fps, speed)


def time_in(shown: EpisodeView, beat: Beat) -> float:
    """On the flight's own clock. The shorter of two waits at its end."""
    start_s, end_s = shown.span_s
    return min(start_s + beat.elapsed_s, end_s)


def _speed_for(duration_s: float) -> int:
    """The least round number that is fast enough."""
    speeds = (digit * 10**power for power in count() for digit in (1, 2, 3, 4, 5, 6, 8))
    return int(next(speed for speed in speeds if duration_s <= speed * LONGEST_PLAY_S))


def _pauses(flights: Sequence[EpisodeView]) -> list[Pause]:
    pauses = []
    for number, shown in enumerate(flights):
        fault_s, contact_s = shown.time_of("fault"), shown.time_of("contact")
        # A fault that is all but the contact itself needs no pause of its own.
        if fault_s is not None and contact_s is not None and fault_s > contact_s - 1.0:
            fault_s = None
        for kind, t_s in ("fault", fault_s), ("contact", contact_s):
            if t_s is not None and shown.span_s[0] - 1 <= t_s <= shown.span_s[1] + 1:
                elapsed_s = float(np.clip(t_s, *shown.span_s)) - shown.span_s[0]
                pauses.append(
                    Pause(elapsed_s, number, kind, kind == "contact" or contact_s is None)
                )
    return sorted(pauses, key=lambda pause: pause.elapsed_s)


def _eased(share: float) -> float:
    share = min(max(share, 0.0), 1.0)
    return share * share * (3 - 2 * share)
