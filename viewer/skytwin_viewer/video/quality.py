"""How finely a film is made."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Quality:
    """The size, frame rate and level of detail of a film."""

    scale: float
    """The picture's size, as a multiple of 1920 × 1080."""
    fps: int
    splat_detail: float
    """Splats are drawn at this share of the picture's size, and enlarged."""
    crf: int
    """H.264's constant rate factor. A higher one gives a smaller, coarser file."""
    most_splats: int | None = None
    """A scene that has more is merged down to this."""
    inset_frames: int = 1
    """In flight, a picture of what the policy saw stays for this many frames."""


FULL = Quality(1, 30, splat_detail=2 / 3, crf=19)
DRAFT = Quality(0.5, 10, splat_detail=1 / 2, crf=25, most_splats=200_000, inset_frames=3)
