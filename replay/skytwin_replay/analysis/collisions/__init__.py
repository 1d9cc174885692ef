"""Whether a flight collided: yes, no, or not known and why. See docs/reference/collisions.md."""
