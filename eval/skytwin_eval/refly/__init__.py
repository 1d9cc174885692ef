"""Flying the setpoints of a recorded flight again, and fitting an airframe to that flight."""
