"""A simulated autopilot (SITL) that flies the twin's physics in lockstep, whichever it is."""
