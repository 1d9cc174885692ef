"""The numbers: `official` as a benchmark computes them, `metrics` as its paper defines them."""

Scores = dict[str, bool | float | None]
"""By name. None is what cannot be known."""


def unless_collided(achieved: bool | None, collision: bool | None) -> bool | None:
    """Return whether something was achieved without a collision.

    It is None if it was achieved but collisions were not checked.
    """
    if collision or achieved is False:
        return False
    return None if collision is None else achieved
