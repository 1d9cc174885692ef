"""`skytwin demo`."""


def demo() -> None:
    """Fly good and bad episodes in a synthetic town, and open the viewer."""
