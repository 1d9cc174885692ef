"""The closing card: the verdict, over a few plain figures."""

import math

from skytwin_viewer.model.audience.facts import figures
from skytwin_viewer.model.audience.verdict import plain_verdict
from skytwin_viewer.model.audience.view import AudienceView
from skytwin_viewer.video.overlays.canvas import (
    FAILED,
    GLASS,
    LINE,
    PASSED,
    QUIET,
    TEXT,
    OverlayCanvas,
    Sprite,
    mixed,
)
from skytwin_viewer.video.overlays.cards import PAD
from skytwin_viewer.video.overlays.text import Style, fitted, fitted_line, line_height

_SMALL = Style(19)
_FLAT_TEXT_HEIGHT = 64
_ROW_HEIGHT = 92


def score_card(view: AudienceView, width: float, upright: bool, scale: float) -> Sprite:
    """Draw the card. An upright one has two rows of figures, and a flat one has one."""
    verdict, rows, room = plain_verdict(view), figures(view), width - 2 * PAD
    text_height = 250 if upright else _FLAT_TEXT_HEIGHT
    lines, style = fitted(verdict.text, Style(27 if upright else 24), room, text_height)
    # Flat cards stand side by side, so they keep one height whatever they say.
    tag_y = 84 + (len(lines) * line_height(style) if upright else _FLAT_TEXT_HEIGHT) + 30
    rule_y = tag_y + (42 if upright and verdict.at_fault else -14)
    columns = max(math.ceil(len(rows) / 2), 2) if upright else max(len(rows), 4)
    height = rule_y + math.ceil(len(rows) / columns) * _ROW_HEIGHT + 18

    canvas = OverlayCanvas(width, height, scale)
    canvas.box(0, 0, width, height, GLASS, 18)
    colour = {True: PASSED, False: FAILED, None: QUIET}[verdict.success]
    canvas.disc(PAD + 22, 48, 22, mixed(colour, 0.22))
    canvas.sign(PAD + 22, 48, 24, verdict.success, colour)
    tag_width = _SMALL.width(verdict.at_fault) + 26 if verdict.at_fault else 0
    title_room = room - 58 - (0 if upright else tag_width + 10)
    canvas.text(PAD + 58, 48, *fitted_line(verdict.headline, Style(38, 700), title_room), TEXT)
    canvas.paragraph(PAD, 84, lines, style, TEXT)
    if verdict.at_fault:
        x, y = (PAD, tag_y) if upright else (width - PAD - tag_width, 48)
        canvas.box(x, y - 17, tag_width, 34, mixed(QUIET, 0.16), 17)
        canvas.text(x + 13, y, verdict.at_fault, _SMALL, TEXT)
    canvas.box(PAD, rule_y, room, 1.5, LINE)
    for number, (label, value) in enumerate(rows.items()):
        down, across = divmod(number, columns)
        x, y, most = PAD + across * room / columns, rule_y + down * _ROW_HEIGHT, room / columns - 18
        canvas.text(x, y + 30, *fitted_line(label, _SMALL, most), QUIET)
        canvas.text(x, y + 68, *fitted_line(value, Style(34, 650), most), TEXT)
    return canvas.finished()
