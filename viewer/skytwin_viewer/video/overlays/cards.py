"""The words of a film: its heading, captions, labels and the pause's card."""

from functools import lru_cache

import numpy as np

from skytwin_replay.runs.summary import worst_first
from skytwin_viewer.model import palette
from skytwin_viewer.model.audience import facts
from skytwin_viewer.model.audience.crash import crash_in_words
from skytwin_viewer.model.audience.verdict import lead_up
from skytwin_viewer.model.audience.view import AudienceView
from skytwin_viewer.model.audience.words import seconds
from skytwin_viewer.model.camera.storyboard import Pause
from skytwin_viewer.model.palette import Rgb
from skytwin_viewer.video.overlays.canvas import (
    ACCENT,
    FAILED,
    GLASS,
    QUIET,
    TEXT,
    WARN,
    OverlayCanvas,
    Sprite,
    mixed,
)
from skytwin_viewer.video.overlays.text import (
    Style,
    fitted,
    fitted_line,
    line_height,
    shortened,
    wrapped,
)

MARGIN = 28
PAD = 30
_SMALL, _LABEL, _SENTENCE = Style(19), Style(21, 600), Style(27, 500)


def heading(title: str, width: float, height: float, scale: float, logo: bool) -> Sprite:
    canvas = OverlayCanvas(width, height, scale)
    room = width - 2 * MARGIN - (190 if logo else 0)
    lines, style = fitted(title, Style(36 if width > 1000 else 30, 600), room, height - 14)
    canvas.paragraph(MARGIN, (height - len(lines) * line_height(style)) / 2, lines, style, TEXT)
    if logo:
        x = width - MARGIN - canvas.text(width - MARGIN, height / 2, "SkyTwin", _LABEL, QUIET, "r")
        x, y = x - 24, height / 2
        canvas.line([(x - 6, y + 9), (x, y - 1), (x + 6, y + 9)], 3, mixed(ACCENT, 0.55))
        canvas.line([(x - 12, y + 9), (x, y - 11), (x + 12, y + 9)], 3, ACCENT)
    return canvas.finished()


def caption(view: AudienceView, name: str, most_width: float, scale: float) -> Sprite:
    """Draw what flew and where, under the flight's name if there are two."""
    room = most_width - 36
    what, style = fitted(facts.what_flew(view), Style(21, 400 if name else 600), room, 56)
    rows = [(shortened(name, Style(25, 650), room), Style(25, 650), TEXT)] if name else []
    rows += [(line, style, TEXT) for line in what]
    if not name and (count := len(view.entry.run.results)) > 1:
        worst = worst_first(view.entry.result) == min(map(worst_first, view.entry.run.results))
        rows.append((f"{'the worst' if worst else 'one'} of {count:,} flights", _SMALL, QUIET))
    rows += [(line, _SMALL, QUIET) for line in wrapped(facts.remarks(view), _SMALL, room, 2)]
    width, height = 36 + max(style.width(text) for text, style, _ in rows), 22 + 30 * len(rows)
    canvas = OverlayCanvas(width, height, scale)
    canvas.box(0, 0, width, height, GLASS, 12)
    for number, (text, style, colour) in enumerate(rows):
        canvas.text(18, 26 + 30 * number, text, style, colour)
    return canvas.finished()


def legend(view: AudienceView, most_width: float, scale: float) -> Sprite:
    task, tolerance_m = view.episode.task, view.entry.rules.tolerance_m
    entries = []
    if task.route is not None:
        dashes = [palette.stage_colour(3) if k % 15 < 10 else GLASS for k in range(40)]
        entries.append((shortened(facts.route_label(view), _SMALL, most_width - 420), dashes))
    if "original" in view.other_tracks:
        entries.append((facts.ORIGINAL, [palette.TRACKS["original"]] * 40))
    if "error" in view.traces:
        shades = palette.error_colours(np.linspace(0, 2 * tolerance_m, 40), tolerance_m)
        entries.append((facts.path_label(view), list(map(tuple, shades))))
    else:
        entries.append((facts.path_label(view), [palette.ON_ROUTE] * 40))
    width = 12 + sum(74 + _SMALL.width(label) for label, _ in entries)
    canvas, x = OverlayCanvas(width, 42, scale), 18.0
    canvas.box(0, 0, width, 42, GLASS, 12)
    for label, colours in entries:
        for k, colour in enumerate(colours):
            canvas.box(x + k, 18, 1, 6, colour)
        x += 74 + canvas.text(x + 50, 21, label, _SMALL, TEXT)
    return canvas.finished()


@lru_cache(maxsize=32)
def tag(text: str, colour: Rgb, most_width: float, scale: float) -> Sprite:
    style = Style(18, 500)
    text = shortened(text, style, most_width - 22)
    canvas = OverlayCanvas(style.width(text) + 22, 32, scale)
    canvas.box(0, 0, style.width(text) + 22, 32, GLASS, 8)
    canvas.text(11, 16, text, style, colour)
    return canvas.finished()


def pause_card(view: AudienceView, pause: Pause, most_width: float, scale: float) -> Sprite:
    if pause.kind == "contact":
        title, colour, summary = f"It {crash_in_words(view)}", FAILED, lead_up(view)
    else:
        title, colour = f"It began to go wrong at {seconds(view.span_s[0] + pause.elapsed_s)}", WARN
        summary = lead_up(view) if pause.explained else ""
    lines, style = fitted(summary, _SENTENCE, most_width - 2 * PAD, 110)
    title, bold = fitted_line(title, Style(30, 650), most_width - 2 * PAD)
    width = 2 * PAD + max([bold.width(title), *map(style.width, lines)])
    height = 76 + (len(lines) * line_height(style) + 10 if lines else 0)
    canvas = OverlayCanvas(width, height, scale)
    canvas.box(0, 0, width, height, GLASS, 16)
    canvas.text(PAD, 38, title, bold, colour)
    canvas.paragraph(PAD, 64, lines, style, TEXT)
    return canvas.finished()
