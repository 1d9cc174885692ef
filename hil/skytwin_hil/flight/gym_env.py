"""A flight as a Gymnasium environment."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from gymnasium import Env, Space, spaces
from pydantic import BaseModel, ConfigDict

from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.validation import validated
from skytwin_hil.flight.flight import Flight
from skytwin_hil.flight.resolve import FlightRequest, ResolvedFlight
from skytwin_hil.flight.runner import result_of
from skytwin_hil.flight.text_space import AnyText
from skytwin_hil.interfaces.huge_bench import HORIZON
from skytwin_hil.interfaces.native import Observation, Stop, Velocity
from skytwin_replay.episode.config import Frames
from skytwin_replay.episode.conventions.aerialdojo import ACTIONS
from skytwin_replay.episode.trajectory import FARTHEST_M

_Observation = dict[str, Any]


class _Options(BaseModel):
    """What `reset` may set for one episode, in place of what `make_env` was given."""

    model_config = ConfigDict(extra="forbid")

    target: str | None = None
    length: str | None = None


class GymEnvironment(Env[_Observation, Any]):
    """An environment with a new flight for each `reset`. A success ends with a reward of 1."""

    def __init__(self, request: FlightRequest, out: Path | None) -> None:
        interface = request.chosen_interface()
        if interface.kind not in _SPACES:
            raise SkyTwinError(
                f"The {interface.kind} interface has no Gymnasium spaces. "
                f"Choose from: {', '.join(_SPACES)}."
            )
        self._spaces = _SPACES[interface.kind]
        interface = replace(interface, settings=interface.settings | self._spaces.settings)
        self._request, self._out = replace(request, interface=interface), out
        # Scoring reads an episode's file, so one that nobody wants is kept until it is scored.
        self._scratch: TemporaryDirectory[str] | None = None
        self._flight: Flight | None = None
        with self._resolve(0).flight(None) as flight:
            self.observation_space = _space_of(self._spaces.observation(flight.reset()))
        self.action_space = self._spaces.action_space()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[_Observation, dict[str, Any]]:
        """Start the task that this seed gives to `fly`. The options are `target` and `length`."""
        chosen = validated(_Options, options or {}, "reset's options")
        super().reset(seed=seed)
        seed = int(self.np_random.integers(2**31)) if seed is None else seed
        resolved = self._resolve(seed, **chosen.model_dump(exclude_unset=True))
        self.close()
        self._scratch = None if self._out else TemporaryDirectory(prefix="skytwin-")
        self._flight = resolved.flight(Path(self._scratch.name) if self._scratch else self._out)
        observation = self._flight.reset()
        task = {"task": observation["task"]} if resolved.spec.interface.kind == "aerialdojo" else {}
        return self._shown(self._flight, observation), {"seed": resolved.spec.seed, **task}

    def step(self, action: Any) -> tuple[_Observation, float, bool, bool, dict[str, Any]]:
        flight = self._flight
        if flight is None:
            raise SkyTwinError("No episode is under way. Call reset() first.")
        # Between two steps a learner also trains, so that time counts only if it was asked to.
        is_timed = flight.spec.latency_s == "measured"
        took_s = flight.policy_clock.now_s() - self._shown_s if is_timed else 0.0
        observation = flight.step(self._spaces.action(action), took_s=took_s)
        if flight.ending is None:
            return self._shown(flight, observation), 0.0, False, False, {}
        last = self._spaces.observation(flight.observe())
        flight.close()
        self._flight, result = None, result_of(flight)
        info = {
            "ending": flight.ending,
            "success": result.success,
            "metrics": result.metrics,
            "verdict": result.diagnosis and result.diagnosis.summary,
        }
        truncated = flight.ending == "budget"
        return last, float(bool(result.success)), not truncated, truncated, info

    def close(self) -> None:
        flight, self._flight = self._flight, None
        if flight:
            flight.close()
        if self._scratch:
            self._scratch.cleanup()

    def _shown(self, flight: Flight, observation: Any) -> _Observation:
        """Return the observation in its space, and note when the caller got it."""
        shown = self._spaces.observation(observation)
        self._shown_s = flight.policy_clock.now_s()
        return shown

    def _resolve(self, seed: int, **task_options: Any) -> ResolvedFlight:
        frames: Frames = "all" if self._out else "none"
        options = replace(self._request.options, seed=seed, frames=frames, **task_options)
        return replace(self._request, options=options).resolve()


@dataclass(frozen=True)
class _Spaces:
    """How an interface's observations and actions fit Gymnasium's spaces."""

    observation: Callable[[Any], _Observation]
    action: Callable[[Any], Any]
    action_space: Callable[[], Space[Any]]
    settings: dict[str, Any]


def _native_observation(observation: Observation) -> _Observation:
    return _without_empty(
        instruction=observation.instruction,
        step=np.array([observation.step]),
        t_s=np.array([observation.t_s]),
        position_m=observation.position_m,
        yaw_rad=np.array([observation.yaw_rad]),
        velocity_m_s=observation.velocity_m_s,
        images=dict(observation.images),
        depths_m={
            name: np.minimum(depth, FARTHEST_M) for name, depth in observation.depths_m.items()
        },
        goal_picture=observation.goal_picture,
    )


def _native_action(action: Any) -> Any:
    """Read an array as a velocity, a yaw rate and an optional stop. Other actions pass as is."""
    if np.shape(action) not in ((4,), (5,)):
        return action
    return Stop() if len(action) == 5 and action[4] > 0.5 else Velocity(action[:3], action[3])


def _aerialdojo_observation(observation: _Observation) -> _Observation:
    return _without_empty(
        rgb=tuple(observation["rgb"]),
        depth=tuple(depth for depth in observation["depth"] if depth is not None),
        pose=np.array(observation["pose"]),
        step=np.array([observation["step"]]),
        move_distance=np.array([observation["move_distance"]]),
    )


def _aerialdojo_action(action: Any) -> Any:
    values = list(ACTIONS.values())
    return values[int(action)] if action in spaces.Discrete(len(values)) else action


def _native_actions() -> spaces.Box:
    return spaces.Box(
        np.array([-10, -10, -10, -np.pi, 0], np.float32),
        np.array([10, 10, 10, np.pi, 1], np.float32),
    )


def _chunks() -> spaces.Box:
    high = np.tile(np.array([2, 2, 2, np.pi], np.float32), (HORIZON, 1))
    return spaces.Box(-high, high)


_SPACES = {
    "native": _Spaces(_native_observation, _native_action, _native_actions, {}),
    "huge-bench": _Spaces(dict, lambda chunk: chunk, _chunks, {}),
    "aerialdojo": _Spaces(
        _aerialdojo_observation,
        _aerialdojo_action,
        lambda: spaces.Discrete(len(ACTIONS)),
        {"rgb_mode": "raw"},
    ),
}


def _without_empty(**parts: Any) -> _Observation:
    """Return the parts that are neither None nor empty, since no space can hold those."""
    return {
        name: part
        for name, part in parts.items()
        if isinstance(part, str) or (part is not None and len(part))
    }


def _space_of(value: Any) -> Space[Any]:
    if isinstance(value, Mapping):
        return spaces.Dict([(name, _space_of(part)) for name, part in value.items()])
    if isinstance(value, tuple):
        return spaces.Tuple(_space_of(part) for part in value)
    if isinstance(value, str):
        return AnyText()
    if value.dtype.kind == "u":
        return spaces.Box(0, np.iinfo(value.dtype).max, value.shape, value.dtype)
    return spaces.Box(-FARTHEST_M, FARTHEST_M, value.shape, value.dtype)
