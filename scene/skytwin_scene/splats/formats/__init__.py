"""The compact splat formats. Each is read in blocks, and its claims are checked first."""
