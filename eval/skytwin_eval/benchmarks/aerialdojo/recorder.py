"""The process that turns the reports of `skytwin.aerialdojo`'s policy into episode files.

Each line of its input is a call of one of `EvaluatorRecorder`'s methods, as JSON. The input ends
when the evaluator does, however that happens, and the last file is then finished.
"""

import base64
import json
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from skytwin_core.files.access import expanded
from skytwin_core.files.images import decode_image
from skytwin_core.geometry.transforms import Pose
from skytwin_core.utils.arrays import Image
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.redaction import remember_literals
from skytwin_core.utils.validation import validated
from skytwin_hil.policies.python.network import has_network_class
from skytwin_hil.vehicles.errors import LAYERS
from skytwin_replay.episode.conventions import aerialdojo
from skytwin_replay.episode.episode import NOMINAL_STEP_S, Decision, Ending, Event
from skytwin_replay.episode.mcap.recorder import Recorder
from skytwin_replay.episode.mcap.schema import EpisodeHeader, StoredTask
from skytwin_replay.readers.aerialdojo.dataset import TASK_FILE, TaskRow
from skytwin_replay.readers.aerialdojo.tasks import whole_task

_LAST_STEP = (
    "Recorded inside AerialDojo's evaluator, which shows a policy nothing after its last action. "
    "Unless that was Stop, the last pose is worked out from the action and the distance flown, "
    "and has no picture."
)
_ENDINGS: dict[str, tuple[Ending, str]] = {
    "stop": ("stop", "The policy stopped."),
    "collision": ("contact", "The evaluator reported a collision."),
    "max_steps": ("budget", "The evaluator's limit on actions was reached."),
}
_ACTIONS: dict[str, aerialdojo.Action] = {value: value for value in aerialdojo.ACTIONS.values()}


class EvaluatorRecorder:
    """Records one evaluation. Each episode starts with `begin`, and may end with `conclude`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._recorder: Recorder | None = None
        self._numbers = count(len(list(folder.glob("*.mcap"))))

    def remember(self, settings: Any) -> None:
        """Keep the keys among the policy's settings out of the episodes."""
        remember_literals(settings)

    def begin(self, task: dict[str, Any], policy: str, cameras: list[str]) -> None:
        self.close()
        row = validated(TaskRow, task, "The evaluator's task")
        whole, notes = whole_task(Path(task["task_dir"], TASK_FILE), row, row.kind, None)
        by_id = {str(number): mount for number, mount in enumerate(aerialdojo.MOUNTS)}
        by_id |= {f"{mount.name.title()}Camera": mount for mount in aerialdojo.MOUNTS}
        if not set(cameras) <= set(by_id):
            raise SkyTwinError(f"`cameras` must be among {', '.join(by_id)}.")
        self._mounts = tuple(by_id[camera] for camera in cameras)
        header = EpisodeHeader(
            # The evaluator has a budget of its own, which it does not tell a policy.
            task=StoredTask.of(replace(whole, step_budget=None)),
            scene=row.map_name,
            mounts=self._mounts,
            nominal_clock=True,
            settings={"evaluator": "AerialDojo", "policy": policy},
            notes=(_LAST_STEP, *notes),
        )
        name = re.sub(r"[^\w-]", "_", f"{row.map_name}-{row.id}")
        paths = (self._folder / f"{number:04d}-{name}.mcap" for number in self._numbers)
        self._recorder = Recorder(next(path for path in paths if not path.exists()), header)
        self._step, self._pose, self._travelled_m = 0, row.start, 0.0
        self._action: aerialdojo.Action | None = None

    def observe(self, step: int, pose: list[float], travelled_m: float, images: list[Any]) -> None:
        ned = np.array(pose)
        self._arrive(step, Pose(aerialdojo.swap_ned(ned[:3]), aerialdojo.wxyz_from_ned(ned[3:])))
        self._travelled_m = travelled_m
        for mount, image in zip(self._mounts, images, strict=False):
            if image is not None:
                self._open.frame(self._t_s, mount.name, _pixels(image))

    def decide(self, action: str, reply: str, understood: bool) -> None:
        self._action = _ACTIONS.get(action)
        self._open.decision(self._t_s, Decision(self._step, self._action, reply or None))
        if not understood:
            text = f"The policy could not parse its model's reply, and chose `{action}`."
            self._open.event(Event(self._t_s, "unparsed_reply", text, "policy"))
        if self._action is None:
            self.fail(f"The policy returned {action[:80]!r}, which is not an action.")

    def fail(self, text: str, classes: Sequence[Sequence[str]] = ()) -> None:
        """End the episode on an error. `classes` has the module and name of it and of its cause."""
        self._end("server_error" if has_network_class(classes) else "policy_error", text)

    def conclude(self, reason: str, travelled_m: float) -> None:
        """End the episode with the evaluator's verdict, and work out the last pose."""
        if self._recorder is None:
            return
        if self._action not in (None, "stop"):
            moved_m = travelled_m - self._travelled_m if reason == "collision" else np.inf
            share = float(np.clip(moved_m / aerialdojo.MOVE_M, 0, 1))
            self._arrive(self._step + 1, aerialdojo.step(self._pose, self._action, share))
        if reason != "collision":
            self._open.event(Event(self._t_s, "no_contact", "The evaluator saw no collision."))
        self._end(*_ENDINGS.get(reason, ("interrupted", f"The evaluator ended it: {reason}.")))

    def close(self) -> None:
        """End an episode whose outcome was never heard."""
        if self._recorder and self._action == "stop":
            self._end(*_ENDINGS["stop"])
        elif self._recorder:
            self._end("interrupted", "The evaluator did not say how this episode ended.")

    @property
    def _t_s(self) -> float:
        return round(self._step * NOMINAL_STEP_S, 9)

    @property
    def _open(self) -> Recorder:
        if self._recorder is None:
            raise SkyTwinError("The policy was asked for an action before `reset`.")
        return self._recorder

    def _arrive(self, step: int, pose: Pose) -> None:
        asked = aerialdojo.step(self._pose, self._action) if self._action else pose
        self._step, self._pose, self._action = step, pose, None
        self._open.pose("true", self._t_s, pose)
        self._open.step(self._t_s, step)
        self._open.pose("commanded", self._t_s, asked)

    def _end(self, ending: Ending, text: str) -> None:
        recorder, self._recorder = self._open, None
        recorder.event(Event(self._t_s, ending, text, LAYERS.get(ending)))
        recorder.end(self._t_s, ending)
        recorder.close()


def _pixels(image: dict[str, Any]) -> Image:
    content = base64.b64decode(image["base64"])
    if len(image["shape"]) < 3:
        return decode_image(content, "A camera's frame")
    # Raw arrays are in blue, green, red order.
    return np.frombuffer(content, np.uint8).reshape(image["shape"])[..., 2::-1]


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise SkyTwinError(f"{folder}: cannot record here: no permission to write.")
    recorder = EvaluatorRecorder(folder)
    print("ready", flush=True)
    try:
        for line in sys.stdin:
            if line.endswith("\n"):  # An evaluator that is killed may leave half a line.
                call, arguments = json.loads(line)
                getattr(recorder, call)(**arguments)
    finally:
        recorder.close()


if __name__ == "__main__":
    try:
        main(expanded(sys.argv[1]))
    except (SkyTwinError, OSError) as error:
        sys.exit(f"SkyTwin's recorder: {error}")
