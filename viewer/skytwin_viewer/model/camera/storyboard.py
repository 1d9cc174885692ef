"""What each frame of a film or a presentation shows: an opening, the flight, and a closing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Literal

import numpy as np

from skytwin_viewer.model.episode.story import reading_time_s
from skytwin_viewer.model.episode.view import EpisodeView

Phase = Literal["opening", "flight", "approach", "pause", "closing"]

LONGEST_PLAY_S = 20.0
"""A longer flight is sped up."""
_OPENING_S, _BRIEF_PAUSE_S, _STORY_LEAD_S, _SCORES_S = 3.5, 1.6, 2.0, 5.0
_FADE_S = 0.3


@dataclass(frozen=True)
class Pacing:
    """How quickly a storyboard moves. The defaults are a film's."""

    zoom_s: float = 2.0
    """How long the camera takes to move in or out."""
    pause_s: float = 3.5
    approach_s: float = 0.0
    """This much of the flight before a pause is played in real time."""
    wide_in_flight: float = 0.0


@dataclass(frozen=True)
class Pause:
    """A moment of a flight at which playing stops for a while."""

    elapsed_s: float
    flight: int
    kind: str
    """`fault` or `contact`."""
    explained: bool
    """Whether it gives the verdict, as a flight's last pause does. Any other is brief."""


@dataclass(frozen=True)
class StoryboardFrame:
    phase: Phase
    elapsed_s: float
    """Since the start of each flight: side by side, they share a clock."""
    wide: float = 0.0
    """From 0, close to the drone, to 1, the whole flight."""
    pause: Pause | None = None
    card: float = 0.0
    """The opacity of the pause's words, or of the closing cards."""
    story: float = 0.0
    """From 1, where the closing card is the story, to 0, where it is the scores."""

    @property
    def playing(self) -> bool:
        return self.phase in ("flight", "approach")

    @property
    def closing(self) -> bool:
        return self.phase == "closing"


@dataclass(frozen=True)
class Storyboard:
    frames: list[StoryboardFrame]
    fps: int
    speed: int
    """How many times faster than real time the `flight` phase is played."""


def storyboard_of(
    flights: Sequence[EpisodeView], pauses: Sequence[Pause], end_s: float, fps: int, pacing: Pacing
) -> Storyboard:
    """Return the frames that play the first `end_s` seconds of the flights, side by side."""
    speed, wide = _speed_for(end_s), pacing.wide_in_flight

    def seconds(length_s: float) -> list[float]:
        return [index / fps for index in range(round(length_s * fps))]

    def played(phase: Phase, from_s: float, to_s: float) -> list[StoryboardFrame]:
        rate, width = (speed, wide) if phase == "flight" else (1, 0.0)
        times_s = [from_s + rate * s for s in seconds((to_s - from_s) / rate)]
        return [StoryboardFrame(phase, t_s, width) for t_s in times_s]

    frames = [StoryboardFrame("opening", 0.0, 1.0) for _ in seconds(_OPENING_S - pacing.zoom_s)]
    frames += [StoryboardFrame("opening", 0.0, wide) for _ in seconds(pacing.zoom_s)]
    reached_s = 0.0
    for pause in pauses:
        near_s = max(pause.elapsed_s - pacing.approach_s, reached_s)
        frames += played("flight", reached_s, near_s) + played("approach", near_s, pause.elapsed_s)
        reached_s = pause.elapsed_s
        length_s = pacing.pause_s if pause.explained else _BRIEF_PAUSE_S
        fades = [_eased(min(s, length_s - s) / _FADE_S) for s in seconds(length_s)]
        frames += [StoryboardFrame("pause", reached_s, pause=pause, card=fade) for fade in fades]
    frames += played("flight", reached_s, end_s)
    reading_s = max(reading_time_s(view.entry.result) for view in flights)
    story_s = _STORY_LEAD_S + reading_s if reading_s else 0.0
    for s in seconds(story_s + pacing.zoom_s + _SCORES_S):
        card = _eased((s - 0.7 * pacing.zoom_s) / (2 * _FADE_S))
        story = 1 - _eased((s - story_s - 1) / (2 * _FADE_S)) if story_s else 0.0
        frames.append(StoryboardFrame("closing", end_s, 1.0, card=card, story=story))
    return Storyboard(_zoomed_gradually(frames, pacing.zoom_s * fps), fps, speed)


def time_in(view: EpisodeView, frame: StoryboardFrame) -> float:
    """Return a frame's time on the flight's own clock. A shorter flight waits at its end."""
    start_s, end_s = view.span_s
    return min(start_s + frame.elapsed_s, end_s)


def _zoomed_gradually(frames: list[StoryboardFrame], zoom_frames: float) -> list[StoryboardFrame]:
    """Return the frames with each jump of `wide` spread over those that follow it."""
    jumps = np.diff([frame.wide for frame in frames], prepend=1.0)
    starts = np.flatnonzero(jumps)
    return [
        replace(frame, wide=1 + sum(jumps[k] * _eased((index - k) / zoom_frames) for k in starts))
        for index, frame in enumerate(frames)
    ]


def _speed_for(duration_s: float) -> int:
    """Return the least round number that is fast enough."""
    speeds = (digit * 10**power for power in count() for digit in (1, 2, 3, 4, 5, 6, 8))
    return int(next(speed for speed in speeds if duration_s <= speed * LONGEST_PLAY_S))


def _eased(share: float) -> float:
    share = min(max(share, 0.0), 1.0)
    return share * share * (3 - 2 * share)
