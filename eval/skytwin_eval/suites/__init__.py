"""Whole benchmarks: a suite file, the workers that fly it, and the run that it leaves."""
