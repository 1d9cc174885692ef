"""Reading a trajectory from a CSV file."""
