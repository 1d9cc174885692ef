"""Levels of detail: distant splats are merged into fewer, larger ones."""
