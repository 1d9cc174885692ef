"""Whether a flight collided: yes, no, or not known and why. docs/collisions.md has the rules."""
