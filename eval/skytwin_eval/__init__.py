"""Many flights: suites, datasets and the benchmarks' own formats."""
