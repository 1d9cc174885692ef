"""The numbers: `official` as a benchmark computes them, `metrics` as its paper defines them."""
