"""The place: splats, mesh, cameras and renderers. Internal; import from `skytwin`."""
