"""The report's templates, and what they may call."""

import re
from importlib.resources import files
from typing import Any

from skytwin_viewer.model.html import templates_of
from skytwin_viewer.model.labels import change_text, mean_text
from skytwin_viewer.model.query import cause_in_words
from skytwin_viewer.report import contents, summary

_TEMPLATES = templates_of("report", "app.panels")
_TEMPLATES.globals |= {
    "change_text": change_text,
    "mean_text": mean_text,
    "has_task": contents.has_task,
    "outcome_of": contents.outcome_of,
    "shifts": summary.shifts,
}
_TEMPLATES.filters["cause"] = cause_in_words


def render(name: str, **values: Any) -> str:
    return re.sub(r"\n +", "\n", _TEMPLATES.get_template(f"{name}.html").render(values))


def asset(name: str) -> str:
    """Return a file's text without its indentation, as `render` will leave it."""
    return re.sub(r"\n +", "\n", (files("skytwin_viewer") / name).read_text(encoding="utf-8"))
