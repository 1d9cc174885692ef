"""Showing it: the viser app. Internal; import from `skytwin`."""
