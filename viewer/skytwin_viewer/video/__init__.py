"""A film of one flight, or of two side by side, drawn with no browser, display or GPU."""

import logging
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import numpy as np
import PIL.Image

from skytwin_core.utils.progress import progress
from skytwin_core.utils.system import usable_cores
from skytwin_viewer.model.audience.facts import title_of
from skytwin_viewer.model.audience.view import AudienceView
from skytwin_viewer.model.camera.desired_path import Motion
from skytwin_viewer.model.camera.storyboard import Pacing, Pause, storyboard_of
from skytwin_viewer.model.episode.view import EpisodeView
from skytwin_viewer.video import pane
from skytwin_viewer.video.encoder import write_video
from skytwin_viewer.video.overlays import cards
from skytwin_viewer.video.overlays.canvas import BACK, paste
from skytwin_viewer.video.overlays.text import FONT_VARIABLE, missing_letters
from skytwin_viewer.video.pane import Pane
from skytwin_viewer.video.quality import Quality

log = logging.getLogger("skytwin")

_THREADS = min(usable_cores(), 4)
_WIDTH, _HEIGHT, _GUTTER = 1920, 1080, 8
_HEADING = _HEIGHT - pane.HEIGHT


class Film:
    def __init__(self, views: Sequence[EpisodeView], motion: Motion, quality: Quality) -> None:
        """Plan the film. Each flight must have a path."""
        flights = [AudienceView.showing(view) for view in views]
        end_s = max(view.span_s[1] - view.span_s[0] for view in flights)
        self.storyboard = storyboard_of(flights, _pauses(flights), end_s, quality.fps, Pacing())
        self._quality = quality
        self._pitch = (_WIDTH + _GUTTER) / len(flights)
        width = self._pitch - _GUTTER
        names = _names(flights)
        places = [mark.label for view in flights for mark in view.marks]
        _warn_of_boxes([*map(title_of, flights), *names, *places])
        self.panes = [
            Pane(view, n, names[n], self.storyboard, motion, _peers(view, flights), width, quality)
            for n, view in enumerate(flights)
        ]
        self._blank = self._headed(list(dict.fromkeys(map(title_of, flights))))

    def frame(self, number: int) -> PIL.Image.Image:
        picture, scale = self._blank.copy(), self._quality.scale
        for column, each in enumerate(self.panes):
            corner_px = round(scale * column * self._pitch), round(scale * _HEADING)
            picture.paste(each.draw(number), corner_px)
        return picture

    def write(self, file: Path) -> None:
        count, fps = len(self.storyboard.frames), self.storyboard.fps
        with (
            progress(f"Filming {count / fps:.0f} s in {count} frames", count) as advance,
            ThreadPoolExecutor(_THREADS, thread_name_prefix="film") as pool,
        ):
            frames = self._frames(pool, advance)
            write_video(file, frames, self._blank.size, fps, self._quality.crf)

    def _frames(
        self, pool: Executor, advance: Callable[[float], None]
    ) -> Iterator[PIL.Image.Image]:
        """Yield the frames in order. Only a few are drawn ahead, as all would not fit in memory."""
        jobs = (pool.submit(self.frame, number) for number in range(len(self.storyboard.frames)))
        ahead = deque(islice(jobs, _THREADS))
        while ahead:
            picture = ahead.popleft().result()
            ahead.extend(islice(jobs, 1))
            yield picture
            advance(1)

    def _headed(self, titles: list[str]) -> PIL.Image.Image:
        scale, width = self._quality.scale, _WIDTH / len(titles)
        picture = PIL.Image.new("RGB", (round(scale * _WIDTH), round(scale * _HEIGHT)), BACK)
        for column, title in enumerate(titles):
            heading = cards.heading(title, width, _HEADING, scale, logo=title == titles[-1])
            paste(picture, heading, scale * column * width, 0)
        return picture


def _pauses(flights: Sequence[EpisodeView]) -> list[Pause]:
    """Return a pause at each flight's fault and at its contact, in order of time."""
    pauses = []
    for number, view in enumerate(flights):
        fault_s, contact_s = view.time_of("fault"), view.time_of("contact")
        # A fault that is all but the contact itself needs no pause of its own.
        if fault_s is not None and contact_s is not None and fault_s > contact_s - 1.0:
            fault_s = None
        for kind, t_s in ("fault", fault_s), ("contact", contact_s):
            if t_s is not None and view.span_s[0] - 1 <= t_s <= view.span_s[1] + 1:
                elapsed_s = float(np.clip(t_s, *view.span_s)) - view.span_s[0]
                pauses.append(
                    Pause(elapsed_s, number, kind, kind == "contact" or contact_s is None)
                )
    return sorted(pauses, key=lambda pause: pause.elapsed_s)


def _names(flights: Sequence[EpisodeView]) -> list[str]:
    """Return names that tell two flights apart."""
    if len(flights) == 1:
        return [""]
    paths = [view.entry.run.paths[0].resolve() for view in flights]
    names = [path.name if path.is_dir() else path.stem for path in paths]
    if names[0] == names[1] and paths[0] != paths[1]:
        shared = len(Path(os.path.commonpath(paths)).parts)
        names = [path.parts[min(shared, len(path.parts) - 1)] for path in paths]
    return [
        f"{name} · {view.entry.result.name}" if path.is_dir() or paths[0] == paths[1] else name
        for name, path, view in zip(names, paths, flights, strict=True)
    ]


def _peers(view: AudienceView, flights: Sequence[AudienceView]) -> Sequence[AudienceView]:
    """Return the flights that a wide shot holds: all those of one task, so they can be compared."""
    task, keys = view.episode.task, {other.entry.result.key for other in flights}
    return flights if len(keys) == 1 and (task.route or task.goal) else [view]


def _warn_of_boxes(texts: Sequence[str]) -> None:
    if missing := missing_letters(" ".join(texts)):
        log.warning(
            "The film's typeface lacks %s, so boxes stand in. Set %s to a font file that has them.",
            f"{missing[:12]}…" if len(missing) > 12 else missing,
            FONT_VARIABLE,
        )
