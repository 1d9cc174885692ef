"""What happened: episodes, scores and diagnosis. Internal; import from `skytwin`."""
