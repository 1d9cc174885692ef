"""Scores: `official` as a benchmark's code computes them, `metrics` as its paper defines them."""

Scores = dict[str, bool | float | None]
"""Values by the name of their metric. None is a value that cannot be known."""


def unless_collided(achieved: bool | None, collision: bool | None) -> bool | None:
    """Return whether something was achieved without a collision.

    It is None if it was achieved but collisions were not checked.
    """
    if collision or achieved is False:
        return False
    return None if collision is None else achieved
