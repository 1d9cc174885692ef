"""How much a report may hold. Whatever passes a limit is left out, and the page says so."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReportLimits:
    """The most that a report holds. Bytes are counted as they stand in the page."""

    runs: int = 12
    variants: int = 48
    """More are refused: nobody could read them side by side."""
    rows: int = 3000
    card_bytes: int = 3_500_000
    map_bytes: int = 3_000_000
    frame_bytes: int = 2_000_000
    framed_episodes: int = 100
    """Frames that were not recorded take time to draw, however small they pack."""


MAILABLE = ReportLimits()
"""Under 10 MB in all."""
