"""The verdict, the scores and the notes, as Markdown in which users' text stays text."""

import re
import string

from skytwin_replay.result import Result
from skytwin_viewer.listing import outcome
from skytwin_viewer.panels.scores import score_table
from skytwin_viewer.shown import Shown

VERDICT, SCORES = "/verdict", "/scores"

_NO_VERDICT = "No verdict: this flight has not ended, or its file was cut off."
_TRACK_COLOURS = {"estimated": "green", "commanded": "orange", "sent": "pink"}
_STAGE_SIGNS = {"passed": "✓", "failed": "✗", "not_reached": "–"}
_PUNCTUATION = re.compile(f"[{re.escape(string.punctuation)}]")


def headline(result: Result) -> str:
    sign = {True: "✓ ", False: "✗ ", None: ""}[result.success]
    return sign + outcome(result)


def verdict_page(shown: Shown) -> str:
    result = shown.entry.result
    diagnosis = result.diagnosis
    title = f"“{result.instruction}”" if result.instruction else result.name
    layer = f" Layer: {diagnosis.layer}." if diagnosis and diagnosis.layer else ""
    sentence = diagnosis.summary + layer if diagnosis else _NO_VERDICT
    flown_by = f" · {_text(shown.flown_by)}" if shown.flown_by else ""
    return f"**{_text(title)}**{flown_by}\n\n**{headline(result)}** · {_text(sentence)}"


def scores_page(shown: Shown, pictures_origin: str) -> str:
    result, rows = shown.entry.result, score_table(shown.entry.result)
    has_official = any(row.official for row in rows)
    table = [["Score", "SkyTwin", "official"], ["---"] * 3]
    table += [[row.label, row.ours, row.official or ""] for row in rows]
    parts = ["\n".join(f"| {' | '.join(cells[: 2 + has_official])} |" for cells in table)]
    findings = result.diagnosis.findings if result.diagnosis else ()
    stages = shown.stages if result.diagnosis else ()
    sections = {
        "Stages": [f"{_STAGE_SIGNS[s.status]} {s.name}: {s.reason}" for s in stages],
        "Also found": [finding.text for finding in findings],
        "Notes": [*result.notes, _legend(shown), pictures_origin, result.path],
    }
    for title, lines in sections.items():
        if lines:
            parts.append(f"**{title}**\n\n" + "\n".join(f"- {_text(x)}" for x in lines if x))
    return "\n\n".join(parts)


def _legend(shown: Shown) -> str:
    keys = ["thick, as flown"] * bool(shown.path)
    keys += ["dashed, the route"] * bool(shown.episode.task.route)
    keys += [f"{_TRACK_COLOURS[name]}, {name}" for name in shown.other_tracks]
    return f"Lines: {'; '.join(keys)}." if keys else ""


def _text(words: str) -> str:
    """Markdown lets any ASCII punctuation be escaped."""
    return _PUNCTUATION.sub(r"\\\g<0>", " ".join(words.split()))
