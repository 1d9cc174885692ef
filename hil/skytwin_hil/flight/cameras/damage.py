"""How much of a picture its faults left, measured against the picture without them."""

from typing import Literal

import numpy as np
import PIL.Image

from skytwin_core.utils.arrays import Image
from skytwin_replay.episode.episode import Event

Damage = Literal["frames_altered", "frames_ruined"]

_SLIGHT_LEVELS = 25
_OUTLINE = (8, 6)
_LEAST_CONTRAST, _LEAST_LIKENESS = 0.25, 0.5
_TEXTS: dict[Damage, str] = {
    "frames_altered": "The policy was given a picture that the camera's faults had altered.",
    "frames_ruined": "The policy was given a picture that the camera's faults had ruined.",
}


def damage_of(clean: Image, spoiled: Image) -> Damage | None:
    """Return how bad the change is, or None if hardly a pixel moved by a tenth of white.

    A ruined picture has lost most of its contrast, or most of its likeness to the clean one.
    """
    if np.quantile(np.abs(spoiled.astype(np.int16) - clean), 0.999) <= _SLIGHT_LEVELS:
        return None
    (before, shared), (_, after) = np.cov(clean.mean(axis=2).ravel(), spoiled.mean(axis=2).ravel())
    least = max(_LEAST_CONTRAST * before, _LEAST_LIKENESS * np.sqrt(before * after))
    return "frames_ruined" if shared < least else "frames_altered"


def damage_of_view(clean: Image, moved: Image) -> Damage | None:
    """Return how bad it is to see from another pose.

    The least shift makes fine detail unlike itself, so only the broad outline can be ruined.
    """
    pictures = map(PIL.Image.fromarray, (clean, moved))
    outlines = (np.asarray(each.resize(_OUTLINE, PIL.Image.Resampling.BOX)) for each in pictures)
    return damage_of(clean, moved) and (damage_of(*outlines) or "frames_altered")


def damage_event(t_s: float, damage: Damage) -> Event:
    return Event(t_s, damage, _TEXTS[damage], "camera")
