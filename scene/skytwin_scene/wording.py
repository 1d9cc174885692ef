"""Phrases that every package's messages share."""


def count(n: int, noun: str) -> str:
    """As in `1 task` and `1,200 tasks`."""
    return f"{n:,} {noun}{'' if n == 1 else 's'}"
