"""Phrases that every package's messages share."""

import re


def count(n: int, noun: str) -> str:
    """Return a number with its noun, as in `1 task` and `1,200 tasks`."""
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def size_in_words(size_bytes: int) -> str:
    """Return a size with its unit, as in `256 MiB` and `8 GiB`."""
    return f"{size_bytes / 2**30:g} GiB" if size_bytes >= 2**30 else f"{size_bytes / 2**20:g} MiB"


def without_colours(text: str) -> str:
    """Return a program's output without its codes for a terminal."""
    return re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", text)
