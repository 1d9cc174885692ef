"""Where a scene's splats and its mesh disagree."""
