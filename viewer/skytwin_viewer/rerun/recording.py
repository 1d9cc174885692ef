"""One episode as a Rerun recording. It can be sent again as the episode grows."""

import re
from collections.abc import Sequence
from contextlib import suppress

import rerun as rr

from skytwin_core.files.images import decode_image
from skytwin_core.utils.errors import SkyTwinError
from skytwin_viewer.model.catalog import Entry
from skytwin_viewer.model.episode.view import EpisodeView
from skytwin_viewer.rerun import flight, timeline, verdict
from skytwin_viewer.rerun.blueprint import blueprint
from skytwin_viewer.rerun.cameras import GOAL_PICTURE, Cameras
from skytwin_viewer.rerun.incremental import Sheet
from skytwin_viewer.rerun.scene import send_landmarks, send_twin


class Recording:
    def __init__(self, entry: Entry, most_splats: int, listed: bool) -> None:
        """It is `listed` where there are others to choose from."""
        # Rerun keeps one layout for each application, and every episode is framed differently.
        name = re.sub(r"[^A-Za-z0-9_ -]", "-", f"{entry.run_name} {entry.result.name}".strip())
        self.stream = rr.RecordingStream(f"{name[-100:]} [{entry.id[:4]}]")
        self._most_splats, self._listed = most_splats, listed
        self._sheet = Sheet(self.stream)
        self._cameras = Cameras(self._sheet)
        self._logged: set[tuple[float, str, str]] = set()
        self._laid_out: set[str] | None = None

    def send(self, shown: EpisodeView, ghosts: Sequence[EpisodeView] = ()) -> None:
        sheet = self._sheet
        if self._laid_out is None:
            self._send_setting(shown)
            flight.send_ghosts(sheet, ghosts)
        flight.send_tracks(sheet, shown)
        flight.send_drone(sheet, shown)
        flight.send_marks(sheet, shown)
        self._cameras.send(shown)
        timeline.send_lanes(sheet, shown)
        timeline.send_traces(sheet, shown)
        timeline.send_decisions(sheet, shown)
        self._send_words(shown)
        # A new layout undoes the user's changes, so one is sent only when a view is missing.
        viewed = {path for path in sheet.paths if not path.startswith(flight.TRACKS)}
        if viewed != self._laid_out:
            self._laid_out = viewed
            self.stream.send_blueprint(blueprint(shown, viewed, self._cameras.names, self._listed))

    def _send_setting(self, shown: EpisodeView) -> None:
        self._sheet.always("/world", rr.ViewCoordinates.RIGHT_HAND_Z_UP)
        if scene := shown.replay.scene:
            send_twin(self._sheet, scene, shown.area, self._most_splats)
        send_landmarks(self._sheet, shown.unmarked_landmarks, shown.area)
        flight.send_task(self._sheet, shown)
        if shown.fence:
            flight.send_fence(self._sheet, shown.fence)
        goal = shown.episode.task.goal
        if goal and goal.picture:
            with suppress(SkyTwinError):
                picture = decode_image(goal.picture, shown.episode.path)
                self._sheet.always(GOAL_PICTURE, rr.Image(picture))

    def _send_words(self, shown: EpisodeView) -> None:
        # A hole in a live track is still growing, and so is the sentence about it.
        keys = [(m.t_s, m.topic, "" if m.topic == "estimate" else m.text) for m in shown.moments]
        new = [m for m, key in zip(shown.moments, keys, strict=True) if key not in self._logged]
        timeline.send_moments(self._sheet, new)
        self._logged.update(keys)
        pages = {
            verdict.VERDICT: verdict.verdict_page(shown),
            verdict.STORY: verdict.story_page(shown.entry.result),
            verdict.SCORES: verdict.scores_page(shown, self._cameras.origin),
        }
        for path, page in pages.items():
            if page:
                self._sheet.always(path, rr.TextDocument(page, media_type="text/markdown"))
        self.stream.send_recording_name(verdict.headline(shown.entry.result))
