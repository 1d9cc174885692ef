"""Running the supervisor in a process of its own, for real aircraft."""
