"""What an episode remembers of the flight log that it came from. It survives `export`."""

from dataclasses import dataclass, replace

from skytwin_core.geometry.local_frame import LocalFrame
from skytwin_core.utils.validation import plain, validated
from skytwin_replay.episode.episode import Episode


@dataclass(frozen=True)
class Origin:
    """Where a log's own frame lies on the Earth."""

    latitude_deg: float
    longitude_deg: float
    height_m: float | None
    """None where the log counts heights from its take-off point."""
    on_sphere: bool = False
    north_deg: float = 0.0
    """The bearing of the log's +y, where an odometry frame is not aligned with the compass."""

    @property
    def frame(self) -> LocalFrame:
        origin = (self.latitude_deg, self.longitude_deg, self.height_m or 0.0)
        return LocalFrame(origin, self.on_sphere)


@dataclass(frozen=True)
class Logged:
    """An episode's `settings["log"]`."""

    source: str
    """Such as "PX4 1.15.0 ULog, simulated"."""
    origin: Origin | None = None
    ground_z_m: float | None = None
    """Of the take-off point, where the log says that the flight began on the ground."""
    has_heading: bool = True
    in_scene_frame: bool = False
    """It has been placed, or came as plain x, y and z."""
    clock_start_s: float = 0.0
    """What was taken off every time, if the log's clock counted from 1970."""

    @staticmethod
    def of(episode: Episode) -> "Logged | None":
        stored = episode.settings.get("log")
        return None if stored is None else validated(Logged, stored, episode.path)

    def onto(self, episode: Episode) -> Episode:
        return replace(episode, settings={**episode.settings, "log": plain(self)})
