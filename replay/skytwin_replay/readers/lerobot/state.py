"""Finding a drone's pose among a dataset's features, which LeRobot names only by convention."""

import re
from dataclasses import dataclass
from typing import Any

from skytwin_core.utils.errors import SkyTwinError

_AXES = (
    *(re.compile(rf"(pos(ition)?[._])?{axis}(_m)?") for axis in "xyz"),
    re.compile(r"yaw(_rad|_deg)?"),
)
_HUGE_BENCH_NAMES = ["x", "y", "z", "yaw_rad"]


@dataclass(frozen=True)
class Feature:
    """A column of a dataset, as `meta/info.json` describes it."""

    dtype: str
    names: Any = None
    info: dict[str, Any] | None = None

    @property
    def labels(self) -> list[str]:
        """The names of its elements. Some datasets put them under a heading, such as `axes`."""
        groups = self.names.values() if isinstance(self.names, dict) else [self.names]
        return [str(name).lower() for group in groups if isinstance(group, list) for name in group]

    @property
    def is_picture(self) -> bool:
        is_depth = any(v for key, v in (self.info or {}).items() if key.endswith("is_depth_map"))
        return self.dtype in ("image", "video") and not is_depth


@dataclass(frozen=True)
class StateLayout:
    """Where a dataset keeps the drone's position and yaw."""

    column: str
    width: int
    xyz_yaw: tuple[int, ...]
    """The indices of x, y, z and yaw in a row."""
    in_degrees: bool
    is_huge_bench: bool


def find_state(features: dict[str, Feature], where: object) -> StateLayout:
    """Return the layout of the first state that has x, y, z and yaw, or raise."""
    states = {key: feature.labels for key, feature in features.items() if "state" in key.lower()}
    for key, labels in states.items():
        places = [
            next((place for place, label in enumerate(labels) if axis.fullmatch(label)), -1)
            for axis in _AXES
        ]
        # An arm's hand has a position and a yaw too.
        if -1 not in places and not any("gripper" in label for label in labels):
            theirs = labels == _HUGE_BENCH_NAMES and bool({"env_id", "first_image"} & set(features))
            in_degrees = labels[places[3]] == "yaw_deg"
            return StateLayout(key, len(labels), tuple(places), in_degrees, theirs)
    held = [f"`{key}` holds {', '.join(names[:8]) or 'no names'}" for key, names in states.items()]
    raise SkyTwinError(
        f"{where}: this is not a drone's dataset: {'; '.join(held[:3]) or 'it has no state'}. "
        "SkyTwin needs a state whose `names` include x, y, z and yaw, and no gripper."
    )
