"""The closing card: the verdict over SkyTwin's scores, with the official ones apart."""

import math

import numpy as np

from skytwin_replay.analysis.collisions import reasons
from skytwin_replay.analysis.result import Result
from skytwin_viewer.model.episode.scores import ScoreRow, flight_scores, score_table
from skytwin_viewer.model.episode.story import tags_of
from skytwin_viewer.model.episode.view import EpisodeView
from skytwin_viewer.model.palette import Rgb
from skytwin_viewer.model.query import outcome
from skytwin_viewer.video.overlays.canvas import (
    FAILED,
    GLASS,
    LINE,
    PASSED,
    QUIET,
    TEXT,
    WARN,
    OverlayCanvas,
    Sprite,
    mixed,
)
from skytwin_viewer.video.overlays.cards import PAD, summary_of
from skytwin_viewer.video.overlays.text import Style, fitted, fitted_line, line_height

_SMALL = Style(19)
_FLAT_TEXT_HEIGHT = 64
_TONES = {"quiet": QUIET, "good": PASSED, "warn": WARN}


def score_card(view: EpisodeView, width: float, upright: bool, scale: float) -> Sprite:
    """Draw the card. An upright one has two rows of scores, and a flat one has one."""
    result, rows, room = view.entry.result, _rows(view), width - 2 * PAD
    lines, style = fitted(
        closing_words(view),
        Style(27 if upright else 24),
        room,
        250 if upright else _FLAT_TEXT_HEIGHT,
    )
    # Flat cards stand side by side, so they keep one height whatever they say.
    remarks_y = 84 + (len(lines) * line_height(style) if upright else _FLAT_TEXT_HEIGHT) + 30
    rule_y = remarks_y + (42 if upright and _remarks(result) else -14)
    columns = max(math.ceil(len(rows) / 2), 2) if upright else max(len(rows), 4)
    row_height = 118 if any(row.official for row in rows) else 92
    height = rule_y + math.ceil(len(rows) / columns) * row_height + 18

    canvas = OverlayCanvas(width, height, scale)
    canvas.box(0, 0, width, height, GLASS, 18)
    colour = {True: PASSED, False: FAILED, None: QUIET}[result.success]
    canvas.disc(PAD + 22, 48, 22, mixed(colour, 0.22))
    canvas.sign(PAD + 22, 48, 24, result.success, colour)
    tags_width = sum(_SMALL.width(text) + 36 for text, _ in _remarks(result))
    title_room = room - 58 - (0 if upright else tags_width)
    title, bold = fitted_line(outcome(result).capitalize(), Style(38, 700), title_room)
    canvas.text(PAD + 58, 48, title, bold, TEXT)
    canvas.paragraph(PAD, 84, lines, style, TEXT)
    x, y = (PAD, remarks_y) if upright else (width - PAD - tags_width + 10, 48)
    for text, tint in _remarks(result):
        canvas.box(x, y - 17, _SMALL.width(text) + 26, 34, mixed(tint, 0.16), 17)
        x += 36 + canvas.text(x + 13, y, text, _SMALL, tint)
    canvas.box(PAD, rule_y, room, 1.5, LINE)
    for number, row in enumerate(rows):
        down, across = divmod(number, columns)
        _draw_score(
            canvas, row, PAD + across * room / columns, rule_y + down * row_height, room / columns
        )
    return canvas.finished()


def closing_words(view: EpisodeView) -> str:
    """Return the verdict, with the reason if collisions were not checked. A film has no notes."""
    summary, why = summary_of(view), view.entry.result.why_unchecked
    if why is None or why in reasons.TOLD_BY_THE_VERDICT:
        return summary
    cause = why.split(". ")[0].removesuffix(".")  # The remedy is not for an audience.
    summary = summary.replace("; collisions were not checked", "")
    return f"{summary} {reasons.as_note(cause)}."


def _draw_score(canvas: OverlayCanvas, row: ScoreRow, x: float, y: float, width: float) -> None:
    ours = row.ours.replace("not checked", "unknown")  # That fits a column.
    entries = [(row.label, _SMALL, QUIET, 30), (ours, Style(34, 650), TEXT, 68)]
    if row.official:
        entries.append((f"official: {row.official}", Style(18), QUIET, 104))
    for text, style, colour, down in entries:
        line, style = fitted_line(text, style, width - 18)
        canvas.text(x, y + down, line, style, colour)


def _remarks(result: Result) -> list[tuple[str, Rgb]]:
    return [(tag.text, _TONES[tag.tone]) for tag in tags_of(result)]


def _rows(view: EpisodeView) -> list[ScoreRow]:
    """Return the card's scores. A flight with no task has none, so it gets plain facts."""
    result, flown = view.entry.result, view.episode.flown
    if result.is_search or view.episode.task.route is not None or flown is None:
        return score_table(result)
    away_m = np.linalg.norm(flown.positions_m - flown.positions_m[0], axis=1).max()
    facts = {
        "Duration": f"{result.duration_s:,.0f} s",
        "Farthest from start": f"{away_m:,.0f} m",
        "Range of height": f"{np.ptp(flown.positions_m[:, 2]):,.1f} m",
    }
    return [ScoreRow(label, "", value, None) for label, value in facts.items()] + flight_scores(
        result
    )
