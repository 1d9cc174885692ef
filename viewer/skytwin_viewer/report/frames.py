"""What the policy saw around the fault, or along a flight that had none."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from skytwin_core.files.images import decode_image
from skytwin_core.geometry.camera import Mount
from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.episode.episode import Episode
from skytwin_viewer.model.episode.observations import images_at, last_clear_sight_s, latest_frames
from skytwin_viewer.model.episode.view import EpisodeView
from skytwin_viewer.model.html import data_url

_AROUND_S = 3.0
_FRAME_PX = 320


@dataclass(frozen=True)
class Thumbnail:
    url: str
    label: str
    when: str = ""
    kind: str = ""
    """`fault` or `contact`, for the frames of those moments."""


@dataclass(frozen=True)
class Strip:
    """A row of pictures from one flight, and where they come from."""

    pictures: list[Thumbnail]
    origin: str
    exact: bool

    @property
    def size_bytes(self) -> int:
        return sum(len(picture.url) for picture in self.pictures)


def has_strip(view: EpisodeView) -> bool:
    """Return whether to show pictures. A bare mesh is drawn only to show what was hit."""
    episode, scene = view.episode, view.scene
    if episode.frames or (episode.task.goal and episode.task.goal.picture):
        return True
    if not (episode.mounts and episode.flown and scene):
        return False
    return bool(scene.splats_path or view.contact)


def strip_of(view: EpisodeView) -> Strip:
    """Return a flight's pictures, from its first camera."""
    episode, pictures = view.episode, []
    thumbnailed = replace(episode, mounts=tuple(map(_smaller, episode.mounts[:1])))
    moments = _moments(view, thumbnailed)
    observations = [images_at(thumbnailed, view.scene, t_s) for t_s in moments]
    for seen, (t_s, (label, kind)) in zip(observations, moments.items(), strict=True):
        if seen.images:
            names = [mount.name for mount in episode.mounts if mount.name in seen.images]
            camera = (names or list(seen.images))[0]
            when = f"{t_s:.1f} s" if episode.step_t_s is None else f"step {view.step_at(t_s)}"
            if len(seen.images) > 1:
                when += f" · {camera}"
            url = data_url(seen.images[camera], _FRAME_PX, "webp", quality=65)
            pictures.append(Thumbnail(url, label, when, kind))
    goal = episode.task.goal
    if goal and goal.picture:
        with suppress(SkyTwinError):
            url = data_url(decode_image(goal.picture, "the goal"), _FRAME_PX, "webp", quality=65)
            pictures.append(Thumbnail(url, "the goal picture"))
    origin = " ".join(dict.fromkeys(seen.caption for seen in observations))
    return Strip(pictures, origin, all(seen.exact for seen in observations))


def _smaller(mount: Mount) -> Mount:
    """Return the same camera, with no more pixels to draw than the page will keep."""
    lens = mount.intrinsics
    scale = min(_FRAME_PX / max(lens.width, lens.height), 1)
    width, height = (max(round(scale * side), 1) for side in (lens.width, lens.height))
    return replace(mount, intrinsics=lens.resized(width, height))


def _moments(view: EpisodeView, thumbnailed: Episode) -> dict[float, tuple[str, str]]:
    """Return labels and kinds by time. Where two fall on one frame, the later one names it."""
    start_s, end_s = view.span_s
    fault_s, contact_s = view.time_of("fault"), view.time_of("contact")
    diagnosis = view.analysed.analysis.diagnosis
    if diagnosis and diagnosis.step is not None and not view.episode.frames:
        # Drawn at the very step that the verdict names.
        fault_s = float(view.step_times_s[min(diagnosis.step, len(view.step_times_s) - 1)])
    last = (end_s, "end", "")
    if contact_s is not None:
        last = (last_clear_sight_s(thumbnailed, view.scene, contact_s), "before contact", "contact")
    if fault_s is None:
        wanted = [(t_s, "on the way", "") for t_s in np.linspace(start_s, end_s, 4)[1:3]]
        wanted += [(start_s, "start", ""), last]
    else:
        wanted = [(max(fault_s - _AROUND_S, start_s), "before", "")]
        if last[0] > fault_s:
            wanted += [(min(fault_s + _AROUND_S, (fault_s + last[0]) / 2), "after", "")]
        else:
            wanted += [(max(fault_s - 2 * _AROUND_S, start_s), "before", "")]
        was_seen = view.step_at(_taken_s(view, fault_s)) >= view.step_at(fault_s)
        wanted += [last, (fault_s, "cause began" if was_seen else "last before the cause", "fault")]
    moments = {_taken_s(view, t_s): (label, kind) for t_s, label, kind in wanted}
    return dict(sorted(moments.items()))


def _taken_s(view: EpisodeView, t_s: float) -> float:
    """Return when the frame for a time was taken. A policy may get only one in many steps."""
    frames = latest_frames(view.episode, t_s) or view.episode.frames[:1]
    return frames[0].t_s if frames else float(view.step_times_s[view.step_at(t_s)])
