"""A policy for AerialDojo's own evaluator, which records the real policy as SkyTwin episodes.

The evaluator runs on an older Python and NumPy than SkyTwin does. So this file imports nothing but
the standard library and AerialDojo, and a process on SkyTwin's own Python writes the episodes.
"""

import atexit
import base64
import json
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from AerialDojo.policies import NavigationPolicy, PolicyFactory

__all__ = ["RecordingPolicy"]


class RecordingPolicy(NavigationPolicy):  # type: ignore[misc]
    """Wraps a policy and records it. Every observation and action passes through unchanged."""

    def __init__(
        self,
        policy: str,
        out: str,
        policy_config: Mapping[str, Any] | None = None,
        python: str = sys.executable,
        cameras: Sequence[str] = ("0", "1", "2", "3"),
    ) -> None:
        """Create the real policy, and start the process that records it.

        `policy`, `policy_config` and `cameras` are as in the evaluator's own settings. `out` is a
        folder for the episodes, and `python` is a Python that has SkyTwin installed.
        """
        self._writer = _Writer(python, out)
        atexit.register(self._writer.close)
        self._writer.send("remember", settings=policy_config)
        self._policy = PolicyFactory.create(policy, **(policy_config or {}))
        self._run = {"policy": policy, "cameras": [str(camera) for camera in cameras]}
        sys.stdout = _Overheard(sys.stdout, self._hear)

    def reset(self, observation: Mapping[str, Any]) -> None:
        self._writer.send("begin", task=observation["task"], **self._run)
        self._policy.reset(observation)

    def forward(self, observation: Mapping[str, Any]) -> Any:
        self._writer.send(
            "observe",
            step=observation["step"],
            pose=observation["pose"],
            travelled_m=observation["move_distance"],
            images=[_packed(image) for image in observation["rgb"] or ()],
        )
        try:
            action = self._policy.forward(observation)
        except Exception as error:
            text = f"The policy raised {type(error).__name__}: {error}"
            kinds = (*type(error).__mro__, *type(error.__cause__).__mro__)
            classes = [(kind.__module__, kind.__name__) for kind in kinds]
            self._writer.send("fail", text=text, classes=classes)
            raise
        self._writer.send(
            "decide",
            action=str(getattr(action, "value", action)),
            reply=str(getattr(self._policy, "last_raw_response", None) or ""),
            understood=bool(getattr(self._policy, "last_valid", True)),
        )
        return action

    def _hear(self, line: str) -> None:
        """Read an episode's end from the evaluator's output, since a policy is never told of it."""
        if line.startswith('{"episode_index"'):
            with suppress(ValueError, KeyError):
                summary = json.loads(line)
                reason, travelled_m = summary["termination_reason"], summary["move_distance_m"]
                self._writer.send("conclude", reason=reason, travelled_m=travelled_m)


class _Writer:
    def __init__(self, python: str, out: str) -> None:
        remedy = "`python` must be a Python that has SkyTwin installed, and `out` a folder."
        try:
            # In a session of its own, it outlives Ctrl-C and finishes its file.
            self._process = subprocess.Popen(
                [python, "-m", "skytwin_eval.benchmarks.aerialdojo.recorder", out],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                start_new_session=True,
            )
        except OSError as error:
            raise RuntimeError(f"{python} does not run: {error.strerror}. {remedy}") from None
        assert self._process.stdin
        assert self._process.stdout
        self._pipe, self._broken = self._process.stdin, False
        if "ready\n" not in self._process.stdout:
            raise RuntimeError(f"SkyTwin's recorder did not start; see above. {remedy}")

    def send(self, call: str, **arguments: Any) -> None:
        if self._broken:
            return
        try:
            print(json.dumps([call, arguments], default=_plain), file=self._pipe, flush=True)
        except OSError:
            self._broken = True
            print("SkyTwin's recorder has stopped. The evaluation goes on.", file=sys.stderr)

    def close(self) -> None:
        with suppress(OSError):
            self._pipe.close()
        self._process.wait()


class _Overheard:
    """A stream that works as before, and also tells a listener what is written to it."""

    def __init__(self, stream: Any, listener: Callable[[str], None]) -> None:
        self._stream, self._listener = stream, listener

    def write(self, text: str) -> Any:
        self._listener(text)
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _packed(image: Any) -> dict[str, Any] | None:
    """Return the bytes of a PNG file, or of a raw array with its shape."""
    if image is None:
        return None
    shape = getattr(image, "shape", ())
    content = image.tobytes() if shape else image
    return {"base64": base64.b64encode(content).decode(), "shape": shape}


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
