"""The twin's cameras with injected faults. A picture depends only on the seed and its moment."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import PIL.Image

from skytwin_core.geometry.camera import Mount
from skytwin_core.utils.arrays import Floats, Image
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.flight.cameras.damage import Damage, damage_event, damage_of, damage_of_view
from skytwin_hil.flight.cameras.degrade import degraded
from skytwin_hil.flight.cameras.twin import Capture, TwinCameras
from skytwin_hil.vehicles import settings_of
from skytwin_hil.vehicles.faults.schedule import changes_of
from skytwin_hil.vehicles.faults.settings import CameraFaults, CameraFaultSettings
from skytwin_hil.vehicles.types import VehicleState
from skytwin_replay.episode.config import ComponentConfig
from skytwin_replay.episode.episode import Event

_COVER, _DROP, _NOISE = 0x434F5652, 0x44524F50, 0x4E4F4953
_INSTANT_S = 1e-6


def camera_faults_of(vehicle: ComponentConfig) -> CameraFaultSettings | None:
    """Return the camera faults that a vehicle's settings inject, if there are any."""
    settings = settings_of(vehicle) if "camera" in vehicle.settings else None
    has_any = isinstance(settings, CameraFaults) and changes_of("camera", settings.camera)
    return settings.camera if settings and has_any else None


class FaultyCameras:
    """Call `advance` at each observation, whether or not the policy looks at its pictures."""

    def __init__(
        self, twin: TwinCameras, faults: CameraFaultSettings, mounts: Sequence[Mount], seed: int
    ) -> None:
        names = [mount.name for mount in mounts]
        if unknown := [name for name in faults.names if name not in names]:
            raise SkyTwinError(
                f"`camera.names` has `{unknown[0]}`, and the cameras are: "
                f"{', '.join(names) or 'none'}."
            )
        if not names:
            raise SkyTwinError(
                "`camera` has faults, but the interface has no camera. Leave it out."
            )
        if faults.fog and not twin.has_depth:
            raise SkyTwinError(
                "`camera.fog` takes its distances from a mesh, and the scene has none."
            )
        self._twin, self._faults, self._seed, self.name = twin, faults, seed, twin.name
        self._names = faults.names or names
        self._unbegun = changes_of("camera", faults)
        self._news: list[Event] = []
        self._first_step_s = 0.0
        self._shown: dict[float, VehicleState] = {}
        """For each observation's time, the state from which its pictures were taken."""
        self._last: VehicleState | None = None
        self._damage: dict[float, set[Damage]] = {}
        self._given: set[Damage] = set()

    def advance(self, now: VehicleState) -> None:
        """Decide whether this moment's frame is dropped, and note if the faults have begun."""
        if self._last is None:
            self._first_step_s = now.t_s
        if now.t_s not in self._shown:
            is_lost = self._drops(now)
            self._last = self._shown[now.t_s] = self._last if is_lost and self._last else now
        if self._acts_at(now):
            self._news += [replace(event, t_s=now.t_s) for event in self._unbegun]
            self._unbegun = []

    def note_given(self, when: VehicleState) -> None:
        """Note that a moment's pictures or depths went to the policy, not just to the file."""
        for damage in sorted(self._damage.pop(when.t_s, set()) - self._given):
            self._given.add(damage)
            self._news.append(damage_event(when.t_s, damage))

    def news(self) -> list[Event]:
        """Return the events since the last call. Each kind of damage is told once."""
        news, self._news = self._news, []
        return news

    def loses(self, mount: Mount, now: VehicleState) -> bool:
        """Return whether a camera's frame of this moment is lost."""
        return mount.name in self._names and self._drops(now)

    def aimed(self, mount: Mount, now: VehicleState) -> Mount:
        """Return how a camera really points."""
        return self._view(mount, now)[0]

    def image(self, mount: Mount, now: VehicleState) -> Image:
        """Return a camera's picture, without judging the damage. It needs no `advance`."""
        return self._pictures(mount, now)[1]

    def _drops(self, now: VehicleState) -> bool:
        return self._acts_at(now) and self._random(_DROP, now).random() < self._faults.dropped

    def _acts_at(self, when: VehicleState) -> bool:
        return self._since_s(when) >= self._faults.from_s - _INSTANT_S

    def capture(self, mounts: Sequence[Mount], now: VehicleState) -> list[Capture]:
        return [Capture(now.t_s, mount.name, self._judged_image(mount, now)) for mount in mounts]

    def depths_m(self, mounts: Sequence[Mount], now: VehicleState) -> dict[str, Floats]:
        """Return each camera's depth. It shares a tilt and dropped frames, and nothing else."""
        depths_m: dict[str, Floats] = {}
        for mount in mounts:
            aimed, shown, _ = self._view(mount, now)
            depths_m |= self._twin.depths_m([aimed], shown)
            if aimed != mount or shown.t_s != now.t_s:
                self._damage.setdefault(now.t_s, set()).add("frames_altered")
        return depths_m

    def _view(self, mount: Mount, now: VehicleState) -> tuple[Mount, VehicleState, bool]:
        """Return how the camera really points, the state that it shows, and if that has faults."""
        if mount.name not in self._names:
            return mount, now, False
        shown = self._shown.get(now.t_s, now)
        if not self._acts_at(shown):
            return mount, shown, False
        return replace(mount, pitch_deg=mount.pitch_deg - self._faults.tilt_deg), shown, True

    def _pictures(self, mount: Mount, now: VehicleState) -> tuple[Image, Image]:
        """Return what is before the lens, and the picture that the camera makes of it."""
        aimed, shown, has_faults = self._view(mount, now)
        taken = image = self._twin.capture([aimed], shown)[0].image
        if has_faults:
            camera = zlib.crc32(mount.name.encode())
            cover_rad = np.random.default_rng([self._seed, _COVER, camera]).uniform(0, math.tau)
            ranges_m = self._ranges_m(aimed, shown) if self._faults.fog else None
            random = self._random(_NOISE + camera, shown)
            image = degraded(image, self._faults, ranges_m, cover_rad, random)
        return taken, image

    def _judged_image(self, mount: Mount, now: VehicleState) -> Image:
        taken, image = self._pictures(mount, now)
        if "frames_ruined" not in self._given:
            aimed, shown, _ = self._view(mount, now)
            damage = [damage_of(taken, image)]
            if aimed != mount or shown.t_s != now.t_s:
                damage.append(damage_of_view(self._twin.capture([mount], now)[0].image, taken))
            self._damage.setdefault(now.t_s, set()).update(filter(None, damage))
        return image

    def _ranges_m(self, mount: Mount, shown: VehicleState) -> Floats:
        """Return the distance to what each delivered pixel shows."""
        slant = np.linalg.norm(mount.camera_at(shown.actual).pixel_rays(), axis=2)
        ranges = PIL.Image.fromarray(self._twin.depths_m([mount], shown)[mount.name] * slant)
        size = mount.delivered_size or ranges.size
        return np.asarray(ranges.resize(size, PIL.Image.Resampling.NEAREST))

    def _since_s(self, when: VehicleState) -> float:
        return max(when.t_s - self._first_step_s, 0.0)

    def _random(self, stream: int, when: VehicleState) -> np.random.Generator:
        return np.random.default_rng([self._seed, stream, round(1000 * self._since_s(when))])
