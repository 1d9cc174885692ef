"""The data of one flight: its task, trajectories, events and settings."""
