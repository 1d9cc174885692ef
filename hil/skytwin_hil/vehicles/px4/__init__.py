"""PX4 over MAVLink: in lockstep with the twin, on a board, or flying elsewhere."""
