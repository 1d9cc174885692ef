"""Frames, transforms, cameras and polylines."""
