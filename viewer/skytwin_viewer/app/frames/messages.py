"""What the viewer and its drawing process send to each other."""

from dataclasses import dataclass
from pathlib import Path

from skytwin_core.geometry.camera import Camera
from skytwin_scene.sky import Sky


@dataclass(frozen=True, eq=False)
class FrameRequest:
    """One frame to draw. A browser's next request cancels it."""

    splats_path: Path
    cache_folder: Path
    """It differs when the file has changed."""
    sky: Sky
    camera: Camera
    is_exact: bool
    """Otherwise distant splats are merged, where that saves time."""
    beside_flight: bool
    """A flight is under way, so the GPU and all cores but one are left to it."""


@dataclass(frozen=True)
class EncodedFrame:
    """A frame as `page/frames.js` takes it. Both pictures are data URLs."""

    colour: str
    depth: str
    took_s: float
