"""The collision mesh: loading it, simplifying it and sweeping a sphere along a path."""
