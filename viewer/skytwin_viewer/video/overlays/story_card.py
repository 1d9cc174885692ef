"""The card that tells what the flight did, before the score card."""

from collections.abc import Sequence

from skytwin_viewer.model.audience.verdict import key_to_signs
from skytwin_viewer.model.episode.story import StoryLine
from skytwin_viewer.video.overlays.canvas import (
    FAILED,
    GLASS,
    PASSED,
    QUIET,
    TEXT,
    OverlayCanvas,
    Sprite,
)
from skytwin_viewer.video.overlays.cards import PAD
from skytwin_viewer.video.overlays.text import Style, fitted_line, line_height, wrapped

_SIZES = (24, 22, 20, 18)
_TOP, _GAP, _FOOT = 74, 10, 14
_SIGN_WIDTH, _MOST_STAGE_WIDTH = 32, 130
_MOST_ROWS = 4

_Paragraphs = list[list[str]]


def story_card(
    story: Sequence[StoryLine], width: float, most_height: float, scale: float
) -> Sprite:
    """Draw a story as a table of signs, stages and sentences."""
    named = Style(_SIZES[1], 650)
    stage_width = min(max(named.width(line.stage) for line in story), _MOST_STAGE_WIDTH)
    text_x = PAD + _SIGN_WIDTH + (stage_width + 16 if stage_width else 0)
    paragraphs, style = _fitted(story, width - text_x - PAD, most_height)
    height = _height(paragraphs, style)
    canvas, top = OverlayCanvas(width, height, scale), float(_TOP)
    canvas.box(0, 0, width, height, GLASS, 18)
    left_out = len(story) - len(paragraphs)
    canvas.text(PAD, 44, "What it did", Style(30, 700), TEXT)
    remark = f"{len(paragraphs)} of {len(story)} lines" if left_out else key_to_signs(story)
    canvas.text(width - PAD, 44, remark, Style(19), QUIET, "r")
    for line, rows in zip(story, paragraphs, strict=False):
        y = top + line_height(style) / 2
        _draw_sign(canvas, line, PAD + 10, y)
        stage, bold = fitted_line(line.stage, Style(min(style.size, named.size), 650), stage_width)
        canvas.text(PAD + _SIGN_WIDTH, y, stage, bold, QUIET)
        canvas.paragraph(text_x, top, rows, style, TEXT)
        top += len(rows) * line_height(style) + _GAP
    return canvas.finished()


def _fitted(story: Sequence[StoryLine], width: float, height: float) -> tuple[_Paragraphs, Style]:
    """Wrap the lines in the largest letters that fit. Past the smallest, the last are left out."""
    for style in map(Style, _SIZES):
        paragraphs: _Paragraphs = []
        for line in story:
            if _height(paragraphs, style) <= height:
                paragraphs.append(wrapped(line.text, style, width, _MOST_ROWS))
        is_cut = any(rows[-1].endswith("…") for rows in paragraphs if rows)
        if _height(paragraphs, style) <= height and not is_cut:
            break
    while _height(paragraphs, style) > height:
        paragraphs.pop()
    return paragraphs, style


def _height(paragraphs: _Paragraphs, style: Style) -> float:
    return _TOP + sum(len(rows) * line_height(style) + _GAP for rows in paragraphs) + _FOOT


def _draw_sign(canvas: OverlayCanvas, line: StoryLine, x: float, y: float) -> None:
    match line.status:
        case "passed":
            canvas.sign(x, y, 18, True, PASSED)
        case "failed":
            canvas.sign(x, y, 18, False, FAILED)
        case "not_reached":
            canvas.sign(x, y, 18, None, QUIET)
        case "other_way":
            canvas.text(x, y - 2, "≈", Style(26, 600), QUIET, "m")
        case None:
            canvas.disc(x, y, 4, QUIET)
