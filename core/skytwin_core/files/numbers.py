"""Numbers as people and spreadsheets write them, in any locale."""

import re
import unicodedata

_PLAIN_SIGNS = str.maketrans({"−": "-", "’": "'", "\u200b": None, "\ufeff": None})
_DIGIT_GROUPS = re.compile(r"(?<=\d)[ '](?=\d{3}(?!\d))|(?<=^[+-]) ")
"""A space or an apostrophe between thousands, or a space after the sign."""
_GROUPED = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ".,"}


def parse_number(text: str, decimal_mark: str) -> float:
    """Return the number in a cell, or raise ValueError. The other mark may group thousands."""
    whole, _, fraction = _plain(text).partition(decimal_mark)
    thousands = "," if decimal_mark == "." else "."
    if _GROUPED[thousands].fullmatch(whole):
        whole = whole.replace(thousands, "")
    return float(f"{whole}.{fraction}" if fraction else whole)


def may_group_thousands(text: str, mark: str) -> bool:
    """Return whether the mark could stand between thousands, as the comma in `1,250` could."""
    return bool(_GROUPED[mark].fullmatch(_plain(text)))


def _plain(text: str) -> str:
    return _DIGIT_GROUPS.sub(
        "", unicodedata.normalize("NFKC", text).translate(_PLAIN_SIGNS).strip()
    )
