"""The frames, names and units of the two benchmarks."""
