"""One episode as a Rerun recording. It can be sent again as the episode grows."""

import re
from collections.abc import Sequence
from contextlib import suppress

import rerun as rr

from skytwin_core.files.images import decode_image
from skytwin_core.utils.errors import SkyTwinError
from skytwin_viewer.model.entries import Entry
from skytwin_viewer.model.episode.view import EpisodeView
from skytwin_viewer.rerun import flight, timeline, verdict
from skytwin_viewer.rerun.blueprint import blueprint
from skytwin_viewer.rerun.cameras import GOAL_PICTURE, Cameras
from skytwin_viewer.rerun.incremental import IncrementalSender
from skytwin_viewer.rerun.scene import send_landmarks, send_scene


class Recording:
    def __init__(self, entry: Entry, most_splats: int, listed: bool) -> None:
        """Start a recording. `listed` says whether there are others to choose from."""
        # Rerun keeps one layout for each application, and every episode is framed differently.
        name = re.sub(r"[^A-Za-z0-9_ -]", "-", f"{entry.run_name} {entry.result.name}".strip())
        self.stream = rr.RecordingStream(f"{name[-100:]} [{entry.id[:4]}]")
        self._most_splats, self._listed = most_splats, listed
        self._sender = IncrementalSender(self.stream)
        self._cameras = Cameras(self._sender)
        self._logged: set[tuple[float, str, str]] = set()
        self._laid_out: set[str] | None = None

    def send(self, view: EpisodeView, ghosts: Sequence[EpisodeView] = ()) -> None:
        sender = self._sender
        if self._laid_out is None:
            self._send_setting(view)
            flight.send_ghosts(sender, ghosts)
        flight.send_tracks(sender, view)
        flight.send_drone(sender, view)
        flight.send_marks(sender, view)
        self._cameras.send(view)
        timeline.send_lanes(sender, view)
        timeline.send_traces(sender, view)
        timeline.send_decisions(sender, view)
        self._send_words(view)
        # A new layout undoes the user's changes, so one is sent only when a view is missing.
        viewed = {path for path in sender.paths if not path.startswith(flight.TRACKS)}
        if viewed != self._laid_out:
            self._laid_out = viewed
            self.stream.send_blueprint(blueprint(view, viewed, self._cameras.names, self._listed))

    def _send_setting(self, view: EpisodeView) -> None:
        self._sender.always("/world", rr.ViewCoordinates.RIGHT_HAND_Z_UP)
        if scene := view.scene:
            send_scene(self._sender, scene, view.area, self._most_splats)
        send_landmarks(self._sender, view.unmarked_landmarks, view.area)
        flight.send_task(self._sender, view)
        if view.fence:
            flight.send_fence(self._sender, view.fence)
        goal = view.episode.task.goal
        if goal and goal.picture:
            with suppress(SkyTwinError):
                picture = decode_image(goal.picture, view.episode.path)
                self._sender.always(GOAL_PICTURE, rr.Image(picture))

    def _send_words(self, view: EpisodeView) -> None:
        # A hole in a live track is still growing, and so is the sentence about it.
        keys = [(m.t_s, m.topic, "" if m.topic == "estimate" else m.text) for m in view.events]
        new = [m for m, key in zip(view.events, keys, strict=True) if key not in self._logged]
        timeline.send_events(self._sender, new)
        self._logged.update(keys)
        pages = {
            verdict.VERDICT: verdict.verdict_page(view),
            verdict.STORY: verdict.story_page(view.entry.result),
            verdict.SCORES: verdict.scores_page(view, self._cameras.origin),
        }
        for path, page in pages.items():
            if page:
                self._sender.always(path, rr.TextDocument(page, media_type="text/markdown"))
        self.stream.send_recording_name(verdict.headline(view.entry.result))
