"""Exporting to HUGE-Bench's layout, and serving its renders."""
