"""Where a mesh can tell whether a flight collided: over the surveyed ground, in the open air."""
