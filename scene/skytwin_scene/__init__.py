"""Scenes: their splats, collision mesh and renderers. Internal; import from `skytwin`."""
