"""Preparing a flight log for scoring: placing it in a scene, and choosing its span."""
