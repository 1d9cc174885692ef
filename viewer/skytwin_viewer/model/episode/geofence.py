"""The geofence that a real aircraft was flown within."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import FiniteFloat

from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.validation import validated


@dataclass(frozen=True)
class Fence:
    """An upright cylinder in the scene frame."""

    centre_m: tuple[FiniteFloat, FiniteFloat]
    radius_m: FiniteFloat
    floor_z_m: FiniteFloat
    ceiling_z_m: FiniteFloat


def fence_of(settings: Mapping[str, Any]) -> Fence | None:
    """A benchmark's own settings may use the word for something else."""
    try:
        return validated(Fence, settings.get("fence"), "the fence")
    except SkyTwinError:
        return None
