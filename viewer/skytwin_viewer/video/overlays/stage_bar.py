"""The foot of a film: the clock, and the stages or flight modes with a moving playhead."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache

import PIL.Image

from skytwin_viewer.model import palette
from skytwin_viewer.model.audience.view import AudienceView
from skytwin_viewer.model.audience.words import plain_mode, plain_stage
from skytwin_viewer.model.episode.timeline import Bar, Timeline, timeline
from skytwin_viewer.model.palette import Rgb
from skytwin_viewer.video.overlays.canvas import (
    ACCENT,
    FAILED,
    PANEL,
    PASSED,
    QUIET,
    TEXT,
    WARN,
    OverlayCanvas,
    Sprite,
    mixed,
    paste,
)
from skytwin_viewer.video.overlays.cards import MARGIN
from skytwin_viewer.video.overlays.text import Style, fitted_line, shortened

HEIGHT = 152
_LEFT, _LANE = MARGIN + 68, 32
_UPPER, _LOWER = 54, 91
_NAME, _CLOCK, _STATUS = Style(18, 600), Style(26, 650), Style(21, 500)


class StageBar:
    """Draws the lanes. The lower fills as the flight goes, and shows each ended stage's verdict."""

    def __init__(self, view: AudienceView, width: float, scale: float) -> None:
        self._view, self._width, self._scale = view, width, scale
        self._axis = _filmed(timeline(view.whole), *view.span_s)
        self._upper = self._axis.planned or self._axis.modes
        self._lower = _LOWER if self._upper else _UPPER + 10
        self._playhead = _playhead(self._lower + _LANE - _UPPER + (9 if self._upper else -1), scale)
        self._lanes = self._draw_lanes()
        self._flying = self._draw_flown(
            [replace(bar, label="", status="") for bar in self._axis.flown]
        )
        self._judged = self._draw_flown(self._axis.flown)

    def draw(self, picture: PIL.Image.Image, t_s: float, pace: str, top: float) -> None:
        def put(sprite: Sprite, x: float, y: float) -> None:
            paste(picture, sprite, self._scale * x, self._scale * (top + y))

        put(self._lanes, 0, 0)
        over_s = [bar.end_s for bar in self._axis.flown if bar.end_s <= t_s + 1e-6]
        for lane, until_s in (self._flying, t_s), (self._judged, max(over_s, default=-1e18)):
            put(
                lane.crop((0, 0, round(self._scale * self._x(until_s)), lane.height)),
                0,
                self._lower,
            )
        for kind in "fault", "contact":
            if (at_s := self._view.time_of(kind)) is not None and at_s <= t_s + 1e-6:
                put(_marker(kind, self._scale), self._x(at_s) - 9, self._lower + _LANE + 4)
        put(self._playhead, self._x(t_s) - 2.5, _UPPER + (-6 if self._upper else 6))

        # Digits get cells of one width, so that the clock does not shiver.
        x = float(MARGIN)
        for letter in f"{t_s:.1f} s":
            cell = _CLOCK.width("0" if letter.isdigit() else letter)
            put(_words(letter, _CLOCK, TEXT, self._scale), x + (cell - _CLOCK.width(letter)) / 2, 8)
            x += cell
        longest = f"{self._axis.end_s:.1f} s"
        x = MARGIN + _CLOCK.width("0") * (len(longest) - 1) + 16
        doing = shortened(self._doing(t_s), _STATUS, self._width - x - 220)
        put(_words(doing, _STATUS, QUIET, self._scale), x, 10)
        right = self._width - MARGIN - _STATUS.width(pace)
        put(_words(pace, _STATUS, ACCENT, self._scale), right, 10)

    def _doing(self, t_s: float) -> str:
        stages = self._axis.flown if self._view.stages else []
        begun = [
            [bar.label for bar in bars if bar.start_s <= t_s] for bars in (stages, self._axis.modes)
        ]
        return "  ·  ".join(labels[-1] for labels in begun if labels)

    def _x(self, t_s: float) -> float:
        return _LEFT + (self._width - _LEFT - MARGIN) * float(self._axis.percent(t_s)) / 100

    def _draw_lanes(self) -> Sprite:
        canvas = OverlayCanvas(self._width, HEIGHT, self._scale)
        upper_name = "plan" if self._axis.planned else "doing" if self._axis.modes else ""
        for name, y in (upper_name, _UPPER), ("flown", self._lower):
            if name:
                canvas.text(MARGIN, y + _LANE / 2, name, Style(18), QUIET)
                canvas.box(_LEFT, y, self._width - _LEFT - MARGIN, _LANE, PANEL, 6)
        for bar in self._upper:
            colour = palette.stage_colour(bar.stage)
            x, width = self._place(bar)
            canvas.box(x, _UPPER, width, _LANE, colour, 6)
            canvas.box(x, _UPPER, width, _LANE - 3, mixed(colour, 0.32), 4)
            label, style = fitted_line(bar.label, _NAME, width - 8)
            if width > 90 or style.width(bar.label) <= width - 8:
                canvas.text(x + width / 2, _UPPER + _LANE / 2 - 1, label, style, TEXT, "m")
        return canvas.finished()

    def _draw_flown(self, bars: Sequence[Bar]) -> Sprite:
        canvas = OverlayCanvas(self._width, _LANE, self._scale)
        for bar in bars:
            success = {"passed": True, "failed": False}.get(bar.status)
            colour = {True: PASSED, False: FAILED, None: QUIET}[success]
            x, width = self._place(bar)
            canvas.box(x, 0, width, _LANE, mixed(colour, 0.3), 6)
            if success is not None and width > 20:
                label = bar.label if _NAME.width(bar.label) < width - 40 else ""
                left = x + (width - _NAME.width(label) - (8 if label else 0)) / 2
                canvas.sign(left, _LANE / 2, 15, success, mixed(colour, 0.6, TEXT))
                canvas.text(left + 15, _LANE / 2, label, _NAME, mixed(colour, 0.6, TEXT))
            elif bar.status == "other_way" and width > 20:
                label = shortened(f"≈ {bar.label}", _NAME, width - 8)
                canvas.text(x + width / 2, _LANE / 2, label, _NAME, TEXT, "m")
        return canvas.finished()

    def _place(self, bar: Bar) -> tuple[float, float]:
        return self._x(bar.start_s), max(self._x(bar.end_s) - self._x(bar.start_s) - 2, 2)


def _filmed(axis: Timeline, start_s: float, end_s: float) -> Timeline:
    """Return the viewer's timeline, in plain words, cut to the filmed part and the plan."""

    def cut(bars: Sequence[Bar]) -> list[Bar]:
        within = [bar for bar in bars if bar.start_s <= end_s and bar.end_s >= start_s]
        return [
            replace(b, start_s=max(b.start_s, start_s), end_s=min(b.end_s, end_s)) for b in within
        ]

    def named(bars: Sequence[Bar], plain: Callable[[str], str]) -> list[Bar]:
        return [replace(bar, label=plain(bar.label)) for bar in bars]

    return replace(
        axis,
        start_s=start_s,
        end_s=max(end_s, start_s + 1e-3, *(bar.end_s for bar in axis.planned)),
        planned=named(axis.planned, plain_stage),
        flown=named(cut(axis.flown), plain_stage),
        modes=named(cut([bar for bar in axis.modes if bar.end_s > start_s]), plain_mode),
    )


@lru_cache(maxsize=64)
def _words(text: str, style: Style, colour: Rgb, scale: float) -> Sprite:
    canvas = OverlayCanvas(style.width(text) + 2, 36, scale)
    canvas.text(0, 18, text, style, colour)
    return canvas.finished()


def _playhead(height: float, scale: float) -> Sprite:
    canvas = OverlayCanvas(5, height, scale)
    canvas.box(0, 0, 5, height, (0, 0, 0, 120), 2.5)
    canvas.box(1, 0, 3, height, palette.ON_ROUTE, 1.5)
    return canvas.finished()


@lru_cache(maxsize=8)
def _marker(kind: str, scale: float) -> Sprite:
    canvas = OverlayCanvas(18, 16, scale)
    if kind == "fault":
        canvas.polygon([(9, 1), (17, 15), (1, 15)], WARN)
    else:
        canvas.sign(9, 8, 17, False, FAILED)
    return canvas.finished()
