"""Finding, before a suite flies, the part of an earlier run that each variant is compared with."""

from collections.abc import Mapping
from pathlib import Path

from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.readers.base import LoadOptions, Skipped
from skytwin_replay.readers.index.file import INDEX, SETTINGS, read_header
from skytwin_replay.runs.comparison.counterparts import Parts, counterpart
from skytwin_replay.runs.discover import find_episodes


def baselines_for(variants: Mapping[str, Parts], baseline: Path, out: Path) -> dict[str, Path]:
    """Return the folder of each variant's counterpart."""
    if baseline.resolve() == out.resolve():
        raise SkyTwinError(f"{baseline}: a run cannot be its own baseline. Give another --out.")
    theirs = _variants_of(baseline)
    parts = {name: baseline / counterpart(name, variants, theirs, baseline) for name in variants}
    for part in set(parts.values()):
        _check_has_episodes(part)
    return parts


def _check_has_episodes(baseline: Path) -> None:
    """Refuse a baseline that has no episodes now, and not after hours of flying."""
    found = find_episodes(baseline, LoadOptions())
    skipped = [item for item in found if isinstance(item, Skipped)]
    if len(skipped) == len(found):
        raise SkyTwinError(f"The baseline cannot be used. {skipped[0].reason}")


def _variants_of(baseline: Path) -> dict[str, Parts]:
    """Return the parts of each variant by its folder, from the headers of the indexes alone."""
    if not baseline.exists():
        raise SkyTwinError(f"{baseline}: no such run. Check the baseline.")
    indexes = sorted(baseline.glob(f"*/{INDEX}"))
    if not indexes or (len(indexes) == 1 and not (baseline / SETTINGS).exists()):
        return {"": None}
    headers = {index.parent.name: read_header(index) for index in indexes}
    return {name: found[0].parts if found else None for name, found in headers.items()}
