"""Searching for margins, as a suite that gains a variant for each value that is tried."""
