"""The processes that fly a suite's jobs, on one machine or on Ray."""
