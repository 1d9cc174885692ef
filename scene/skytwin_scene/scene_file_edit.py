"""Changing a scene file's text, and leaving the user's comments and layout as they are.

The text is edited one table at a time, each with the comments above it. Given the whole file,
tomlkit would take those comments for the previous table's, and delete them with it.
"""

import re
from contextlib import suppress
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Any

import tomli
import tomlkit

_HEADER = re.compile(r"""^(?:[ \t]*#.*\n)*[ \t]*\[\[?[ \t]*["']?[a-z]""", re.MULTILINE)
_COMMENTS = re.compile(r"^[ \t]*#.*\n", re.MULTILINE)

_Table = dict[str, Any]


def edited_text(text: str, before: _Table, after: _Table) -> str:
    """Return TOML that holds `after`, given `text` that holds `before`. Other lines are kept.

    Top-level values and lists of tables may differ. A single table, such as `[sky]`, can be added
    but not changed.
    """
    (head, inline), *tables = _split_at_headers(text.rstrip("\n") + "\n")
    blocks = [block for block, _ in tables]
    old, new = dict(before), dict(after)
    for key, value in (before | after).items():
        if isinstance(value, list) and key not in inline:
            places = [place for place, (_, content) in enumerate(tables) if key in content]
            _edit_list(blocks, places, key, old.pop(key, []), new.pop(key, []))
    return "".join([_edit_keys(head, old, new), *blocks]).rstrip("\n") + "\n"


def _split_at_headers(text: str) -> list[tuple[str, _Table]]:
    """Return the text and content of the lines before the first header, then of each table."""
    parts, start = [], 0
    for end in [*(header.start() for header in _HEADER.finditer(text)), len(text)]:
        # What looks like a header may be a line of a string. The text up to it is then not TOML.
        with suppress(tomli.TOMLDecodeError):
            parts.append((text[start:end], tomli.loads(text[start:end])))
            start = end
    return parts


def _edit_list(
    blocks: list[str], places: list[int], key: str, before: list[_Table], after: list[_Table]
) -> None:
    """Edit the `[[key]]` tables in place. `places` says which block holds each of `before`."""
    if not places and after:
        places = [len(blocks)]
        blocks.append("")
    matcher = SequenceMatcher(None, list(map(repr, before)), list(map(repr, after)), False)
    for tag, start, end, new_start, new_end in matcher.get_opcodes():
        pairs = zip_longest(range(start, end), after[new_start:new_end])
        for number, entry in () if tag == "equal" else pairs:
            place = places[max(end - 1, 0) if number is None else number]
            if number is None:
                added = _edit_keys(f"[[{key}]]\n", {}, entry, key)
                blocks[place] += f"{added}\n" if blocks[place].endswith("\n\n") else f"\n{added}"
            elif entry is None:
                blocks[place] = "".join(_COMMENTS.findall(blocks[place]))
            else:
                blocks[place] = _edit_keys(blocks[place], before[number], entry, key)


def _edit_keys(text: str, before: _Table, after: _Table, list_key: str | None = None) -> str:
    """Return `text` with new values: at its top level, or in its one `[[list_key]]` table."""
    document: Any = tomlkit.parse(text)
    table = document[list_key][0] if list_key else document
    for key in before.keys() - after.keys():
        del table[key]
    for key, value in after.items():
        if before.get(key) != value:
            table[key] = _item(value)
    return tomlkit.dumps(document)


def _item(value: Any) -> Any:
    """Return a value as tomlkit should write it: a list of points or tables has one on a line."""
    if isinstance(value, list) and value and isinstance(value[0], list | dict):
        array = tomlkit.array().multiline(True)
        array.extend(value)
        return array
    return value
