"""The typed view of `Episode.settings`. Read those through `Episode.metadata`, never by key."""

from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from pydantic import (
    BeforeValidator,
    Field,
    FiniteFloat,
    StrictBool,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from skytwin_core.geometry.local_frame import LocalFrame
from skytwin_replay.episode.config import ComponentConfig, Latency, Parent
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.episode.sim import SimInfo

_T = TypeVar("_T")
_NAMING_A_POLICY = ("object", "file", "model", "url", "episode", "name", "run", "mission")
"""The settings that say which policy of its kind flew. The first that a policy has counts."""


def _none_if_invalid(value: object, validate: ValidatorFunctionWrapHandler) -> Any:
    try:
        return validate(value)
    except ValidationError:
        return None


_OrNone = Annotated[_T | None, WrapValidator(_none_if_invalid)]
"""A benchmark's own settings may use one of our keys for something else. It then reads as None."""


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
class LogInfo:
    """What an episode keeps of the flight log that it came from, even after `export`."""

    source: str
    """The log's kind in words, such as "PX4 1.15.0 ULog, simulated"."""
    origin: Origin | None = None
    ground_z_m: float | None = None
    """The height of the take-off point, if the log says that the flight began on the ground."""
    has_heading: bool = True
    in_scene_frame: bool = False
    """True once it has been placed in a scene, or if it came as plain x, y and z."""
    clock_start_s: float = 0.0
    """What was subtracted from every time, if the log's clock counted from 1970."""
    is_coarse: bool = False
    """True if its positions are rounded to several metres."""
    never_armed: bool = False
    has_state: bool = True
    """False for a bare track, which cannot show whether its autopilot reported a fault."""
    unread_state: str | None = None
    """Why some of the autopilot's state, which the log holds, could not be read."""


@dataclass(frozen=True)
class Geofence:
    """The upright cylinder, in the scene frame, that a real aircraft had to stay in."""

    centre_m: tuple[FiniteFloat, FiniteFloat]
    radius_m: FiniteFloat
    floor_z_m: FiniteFloat
    ceiling_z_m: FiniteFloat


@dataclass(frozen=True)
class AircraftInfo:
    """What the autopilot said about itself."""

    version: str | None = None
    autopilot: str | None = None
    parameters: _OrNone[dict[str, float]] = None
    """Those that SkyTwin set or read."""


@dataclass(frozen=True)
class ReflyInfo:
    """Which flight an episode of `refly` repeats."""

    original: str
    """Its address."""
    span_s: tuple[FiniteFloat, FiniteFloat]
    """The part of it that was flown again, on its own clock."""


@dataclass(frozen=True)
class RecordedSpec:
    """The fields of a stored `FlightSpec` that scoring and the viewer use.

    Unlike `FlightSpec`, it ignores unknown keys and assumes no policy or vehicle, so it reads
    the episodes of any version.
    """

    interface: _OrNone[ComponentConfig] = None
    policy: _OrNone[ComponentConfig] = None
    vehicle: _OrNone[ComponentConfig] = None
    body_radius_m: Annotated[FiniteFloat, Field(gt=0)] = ScoringConfig.body_radius_m
    rules: ScoringConfig | None = None
    latency_s: _OrNone[Latency] = None
    policy_name: _OrNone[str] = None
    variant: _OrNone[str] = None
    lod_px: _OrNone[float] = None


@dataclass(frozen=True)
class Metadata:
    """An episode's settings. Each field has its stored key's name, and is None if it is absent."""

    spec: Annotated[
        RecordedSpec | None, BeforeValidator(lambda spec: spec if isinstance(spec, dict) else None)
    ] = None
    """Present if SkyTwin flew the episode."""
    log: LogInfo | None = None
    """Present if the episode came from a flight log."""
    refly: _OrNone[ReflyInfo] = None
    sim: _OrNone[SimInfo] = None
    """Present if `skytwin sim` recorded the episode. It then has `log` too."""
    parent: _OrNone[Parent] = None
    mesh_digest: _OrNone[str] = None
    mesh_size_m: _OrNone[tuple[float, float, float]] = None
    scene_scaled: _OrNone[StrictBool] = None
    dry_run: _OrNone[bool] = None
    run_out: _OrNone[StrictBool] = None
    """Whether the vehicle was to be recorded after its ending, until it came to rest."""
    aircraft: _OrNone[AircraftInfo] = None
    fence: _OrNone[Geofence] = None
    first_image: _OrNone[str] = None
    """`given` if the policy's first image came from a dataset, and otherwise `rendered`."""
    policy: _OrNone[str] = None
    """The name that a benchmark's own evaluator gave the policy."""
    obstacle_angle_mode: _OrNone[str] = None
    """The way in which a HUGE-Bench rollout stores its headings."""
    policy_angle_mode: _OrNone[str] = None
    """The way in which its policy was told them, where SkyTwin exported the rollout."""

    @property
    def policy_angles(self) -> str:
        """The `obstacle_angle_mode` of the `huge-bench` interface that its policy had."""
        given = self.flown.interface.settings if self.flown.interface else {}
        # An export of our own flight names its policy, and holds bearings whatever that was told.
        own_rows = self.obstacle_angle_mode if self.policy in (None, "unknown") else None
        stored = self.policy_angle_mode or own_rows or "yaw_legacy"
        return str(given.get("obstacle_angle_mode", stored)).lower()

    @property
    def flown(self) -> RecordedSpec:
        """The spec, or an empty one if SkyTwin did not fly the episode."""
        return self.spec or RecordedSpec()

    @property
    def own_rules(self) -> ScoringConfig | None:
        """The rules of the suite that flew the episode, its parent or its task, if any did."""
        spec = self.flown
        if spec.rules is None and spec.body_radius_m != ScoringConfig.body_radius_m:
            return ScoringConfig(body_radius_m=spec.body_radius_m)
        return spec.rules

    @property
    def policy_name(self) -> str | None:
        """A suite's name for the policy, or else what `--policy` was given."""
        name, policy = self.flown.policy_name, self.flown.policy
        if name is not None or policy is None:
            return name
        names = (policy.settings.get(key) for key in _NAMING_A_POLICY)
        return next((name for name in names if isinstance(name, str)), policy.kind)

    @property
    def vehicle_kind(self) -> str | None:
        return self.flown.vehicle.kind if self.flown.vehicle else None

    @property
    def has_link_faults(self) -> bool:
        """Whether faults were injected into the link to the vehicle."""
        return any(value for key, value in self._faults("link").items() if key != "from_s")

    @property
    def link_delay_s(self) -> float:
        """The delay that was injected into the link, each way."""
        return self._fault_size("link", "delay_s")

    @property
    def gps_delay_s(self) -> float:
        return self._fault_size("gps", "delay_s")

    @property
    def has_wind(self) -> bool:
        return any(self._fault_size("wind", key) for key in ("speed_m_s", "gust_m_s"))

    @property
    def is_dry_run(self) -> bool | None:
        """Whether nothing was commanded, or None if the episode does not say."""
        if self.dry_run is None and self.flown.vehicle:
            return self.flown.vehicle.settings.get("dry_run")
        return self.dry_run

    def _fault_size(self, table: str, key: str) -> float:
        size = self._faults(table).get(key)
        return size if isinstance(size, int | float) else 0.0

    def _faults(self, table: str) -> dict[str, Any]:
        faults = self.flown.vehicle and self.flown.vehicle.settings.get(table)
        return faults if isinstance(faults, dict) else {}
