"""Changing a scene file's text, and leaving the user's comments and layout as they are."""

import re
import shutil
from difflib import SequenceMatcher
from itertools import pairwise, zip_longest
from pathlib import Path
from typing import Any

import tomli_w
import tomlkit
from tomlkit.exceptions import TOMLKitError

from skytwin_core.files.access import read_text, written_whole
from skytwin_scene.scene_file import SceneFile, scene_file_content

LISTS = ("landmarks", "objects", "outlines")

_HEADER = re.compile(r"^(?:[ \t]*#.*\n)*[ \t]*\[\[?[ \t]*([a-z]+)[ \t]*\]", re.MULTILINE)
_COMMENTS = re.compile(r"^[ \t]*#.*\n", re.MULTILINE)

_Table = dict[str, Any]


def rewrite_scene_file(path: Path, content: SceneFile) -> None:
    """Give an existing file other content, at once. Only the lines that differ change."""
    text = read_text(path, "scene file").rstrip("\n") + "\n"
    before, after = _plain(scene_file_content(path)), _plain(content)
    new_text = _by_blocks(text, before, after)
    if not _holds(new_text, content):
        new_text = _edited(text, before, after)
    with written_whole(path) as partial:
        partial.write_text(new_text, encoding="utf-8")
        shutil.copymode(path, partial)


def _plain(content: SceneFile) -> _Table:
    return content.model_dump(mode="json", exclude_defaults=True)


def _holds(text: str, content: SceneFile) -> bool:
    try:
        return SceneFile(**tomlkit.parse(text).unwrap()) == content
    except (TOMLKitError, ValueError):
        return False


def _by_blocks(text: str, before: _Table, after: _Table) -> str:
    """Table by table, each with the comments above it. Empty for a layout such as inline lists.

    tomlkit alone would take those comments for the previous table's, and delete them with it.
    """
    headers = list(_HEADER.finditer(text))
    edges = [0, *(header.start() for header in headers), len(text)]
    head, *blocks = (text[start:end] for start, end in pairwise(edges))
    try:
        for key in LISTS:
            places = [place for place, header in enumerate(headers) if header[1] == key]
            if len(places) != len(before.get(key, [])):
                return ""
            _change_list(blocks, places, key, before.get(key, []), after.get(key, []))
        old, new = ({k: v for k, v in each.items() if k not in LISTS} for each in (before, after))
        parts = [_edited(head, old, new), *blocks]
    except TOMLKitError:
        return ""
    return "".join(parts).rstrip("\n") + "\n"


def _change_list(
    blocks: list[str], places: list[int], key: str, before: list[_Table], after: list[_Table]
) -> None:
    """`places` says which of the blocks holds each entry of `before`."""
    if not places and after:
        places = [len(blocks)]
        blocks.append("\n")
    matcher = SequenceMatcher(None, list(map(repr, before)), list(map(repr, after)), False)
    for tag, start, end, new_start, new_end in matcher.get_opcodes():
        pairs = zip_longest(range(start, end), after[new_start:new_end])
        for number, entry in () if tag == "equal" else pairs:
            if number is None:
                place = places[max(end - 1, 0)]
                blocks[place] = f"{blocks[place].rstrip()}\n\n{_entry_text(key, entry)}\n"
            elif entry is None:
                blocks[places[number]] = "".join(_COMMENTS.findall(blocks[places[number]]))
            else:
                blocks[places[number]] = _edited(blocks[places[number]], before[number], entry, key)


def _entry_text(key: str, entry: _Table) -> str:
    return f"[[{key}]]\n{_edited('', {}, entry)}"


def _edited(text: str, before: _Table, after: _Table, entry_of: str | None = None) -> str:
    """With the keys that differ: those at the top, or those of the one entry that `text` holds."""
    document: Any = tomlkit.parse(text)
    table = document[entry_of][0] if entry_of else document
    for key in before.keys() - after.keys():
        del table[key]
    for key, value in after.items():
        if before.get(key) != value:
            table[key] = _item(key, value)
    return tomlkit.dumps(document)


def _item(key: str, value: Any) -> Any:
    if isinstance(value, str):
        # tomlkit writes some control characters in escapes that only TOML 1.1 reads.
        return tomlkit.parse(tomli_w.dumps({key: value})).item(key)
    item = tomlkit.item(value)
    return item.multiline(True) if key == "points_m" else item
