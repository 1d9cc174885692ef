"""The verdict, the story and the scores, as Markdown in which users' text stays text."""

import re
import string

from skytwin_replay.analysis.result import Result
from skytwin_viewer.model.episode.scores import score_table
from skytwin_viewer.model.episode.story import (
    NO_VERDICT,
    STATUS_SIGNS,
    StoryLine,
    story_of,
    tags_of,
)
from skytwin_viewer.model.episode.view import EpisodeView
from skytwin_viewer.model.query import outcome

VERDICT, STORY, SCORES = "/verdict", "/story", "/scores"

_SIGNS = STATUS_SIGNS | {"failed": "✗"}
_TRACK_COLOURS = {"estimated": "green", "commanded": "orange", "sent": "pink", "original": "blue"}
_PUNCTUATION = re.compile(f"[{re.escape(string.punctuation)}]")


def headline(result: Result) -> str:
    sign = {True: "✓ ", False: "✗ ", None: ""}[result.success]
    return sign + outcome(result)


def verdict_page(view: EpisodeView) -> str:
    result = view.entry.result
    diagnosis = result.diagnosis
    title = f"“{result.instruction}”" if result.instruction else result.name
    sentence = diagnosis.summary if diagnosis else NO_VERDICT
    remarks = " · ".join([sentence, *(tag.text for tag in tags_of(result))])
    flown_by = f" · {_text(view.flown_by)}" if view.flown_by else ""
    return f"**{_text(title)}**{flown_by}\n\n**{headline(result)}** · {_text(remarks)}"


def story_page(result: Result) -> str:
    """Return a paragraph for each line of the story, or nothing if there is no story."""
    return "\n\n".join(map(_story_paragraph, story_of(result)))


def _story_paragraph(line: StoryLine) -> str:
    if line.status is None:
        return f"• {_text(line.text)}"
    heading = _text(f"{_SIGNS[line.status]} {line.stage}")
    paragraph = f"**{heading}** · {_text(line.text)}"
    if line.reason and line.status == "failed":
        return f"{paragraph} *Reference: {_text(line.reason)}*"
    return paragraph


def scores_page(view: EpisodeView, pictures_origin: str) -> str:
    result, rows = view.entry.result, score_table(view.entry.result)
    has_official = any(row.official for row in rows)
    table = [["Score", "SkyTwin", "official"], ["---"] * 3]
    table += [[_text(row.label), row.ours, row.official or ""] for row in rows]
    parts = ["\n".join(f"| {' | '.join(cells[: 2 + has_official])} |" for cells in table)]
    findings = result.diagnosis.findings if result.diagnosis else ()
    sections = {
        "Also found": [finding.text for finding in findings],
        "Notes": [*result.notes, _legend(view), pictures_origin, result.path],
    }
    for title, lines in sections.items():
        if lines:
            parts.append(f"**{title}**\n\n" + "\n".join(f"- {_text(x)}" for x in lines if x))
    return "\n\n".join(parts)


def _legend(view: EpisodeView) -> str:
    lines = {"thick, as flown": view.path, "dashed, the route": view.episode.task.route}
    keys = [key for key, line in lines.items() if line]
    keys += [f"{_TRACK_COLOURS[name]}, {name}" for name in view.other_tracks]
    return f"Lines: {'; '.join(keys)}." if keys else ""


def _text(words: str) -> str:
    """Return text as Markdown that shows it unchanged, by escaping all ASCII punctuation."""
    return _PUNCTUATION.sub(r"\\\g<0>", " ".join(words.split()))
