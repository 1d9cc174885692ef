"""Finds what the failures of a run share, where chance is an unlikely reason for it."""

from skytwin_replay.patterns.pattern import Pattern

__all__ = ["Pattern"]
