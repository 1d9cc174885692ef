"""The index of a suite's run: one row of results for each episode."""
