"""What a torch module is given and returns under each interface, as NumPy arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from skytwin_core.files.images import decode_image
from skytwin_core.geometry.transforms import matrix_from_wxyz, wrap, wxyz_from_yaw
from skytwin_core.utils.arrays import Floats, Image, vec3
from skytwin_hil.interfaces.native import Observation, Stop, Waypoint
from skytwin_hil.vehicles.errors import PolicyError
from skytwin_replay.episode.conventions.aerialdojo import ACTIONS

Inputs = tuple[list[Image], Any, str]
"""The images, the state and the prompt."""


@dataclass(frozen=True)
class TensorMapping:
    """How one interface's observations become a module's inputs, and its output an action."""

    inputs: Callable[[Any], Inputs]
    action: Callable[[Floats, Any], Any]
    """It takes the module's output, without its batch axis, and the observation."""


def _huge_bench_inputs(observation: dict[str, Any]) -> Inputs:
    images = [observation["observation/first_image"], observation["observation/image"]]
    return images, observation["observation/state"], observation["prompt"]


def _aerialdojo_inputs(observation: dict[str, Any]) -> Inputs:
    # Raw arrays are in blue, green, red order.
    images = [
        decode_image(image, "A camera") if isinstance(image, bytes) else image[..., ::-1]
        for image in observation["rgb"]
    ]
    return images, observation["pose"], observation["task"].get("description", "")


def _aerialdojo_action(scores: Floats, observation: Any) -> str:
    _expect(scores, len(ACTIONS))
    return list(ACTIONS.values())[int(scores.argmax())]


def _native_inputs(observation: Observation) -> Inputs:
    state = [*observation.position_m, observation.yaw_rad, *observation.velocity_m_s]
    return list(observation.images.values()), state, observation.instruction


def _native_action(row: Floats, observation: Observation) -> Waypoint | Stop:
    _expect(row, 4, 5)
    if len(row) == 5 and row[4] > 0:
        return Stop()
    offset_m = matrix_from_wxyz(wxyz_from_yaw(observation.yaw_rad)) @ row[:3]
    yaw_rad = wrap(observation.yaw_rad + float(row[3]))
    return Waypoint(vec3(observation.position_m + offset_m), yaw_rad)


def _expect(row: Floats, *lengths: int) -> None:
    if row.ndim != 1 or len(row) not in lengths:
        shapes = " or ".join(f"(1, {length})" for length in lengths)
        raise PolicyError(f"The module should return the shape {shapes}, not {(1, *row.shape)}.")
    if np.isnan(row).any():
        raise PolicyError("The module returned NaN.")


TENSOR_MAPPINGS = {
    "huge-bench": TensorMapping(_huge_bench_inputs, lambda chunk, observation: {"actions": chunk}),
    "aerialdojo": TensorMapping(_aerialdojo_inputs, _aerialdojo_action),
    "native": TensorMapping(_native_inputs, _native_action),
}
