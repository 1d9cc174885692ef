"""Matching a suite's variants with an earlier run's. Pooled, a good one would hide a bad one."""

from collections.abc import Collection
from pathlib import Path

from skytwin_replay.rivals import variants_apart
from skytwin_replay.run import Run
from skytwin_scene.errors import SkyTwinError


def parts_of(run: Run, by_variant: bool) -> dict[str, Run]:
    return variants_apart(run) if by_variant else {"": run}


def counterpart(variant: str, earlier: Collection[str], baseline: Path) -> str:
    """The earlier variant of that name. A run of one piece has one, unnamed, which suits any."""
    for name in (variant, ""):
        if name in earlier:
            return name
    raise SkyTwinError(
        f"{baseline}: it has no variant `{variant or 'like this suite'}`. Give one of its own "
        f"as the baseline: {', '.join(earlier)}."
    )
