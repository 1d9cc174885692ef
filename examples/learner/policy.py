"""A small learned policy for landings in the demo town. It needs only NumPy and Pillow.

It has no GPS: of the state, it reads only the height and the heading. train.py fits its parts:

- `locate` recognises the ground in the camera's picture, and so says where the drone is.
- `goal_of` takes the instruction's words to a place.
- `steer` takes the way from the one to the other to the next ten steps.
"""

import math
import re
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

WEIGHTS = Path(__file__).with_name("weights.npz")
GROUND_Z_M = -80.0  # The huge-bench interface puts the ground here.
FOOTPRINT = (1.516, 1.098)  # The width and the length of the ground in view, per metre of height.
PATCH_M = 64
BINS_M = np.arange(-240.0, 241.0, 4.0)  # The network gives a score to each, east and north.
CHUNK = 10
STEP_UNITS = np.array([1.0, 1.0, math.radians(5)])  # Towards the goal, up, and clockwise.


def ground_map(image: np.ndarray, state: np.ndarray, side_m: int) -> np.ndarray:
    """Return the ground below the drone with north up, at a metre a pixel. The unseen is black."""
    height_m = np.clip(state[2] - GROUND_Z_M, 2.0, 500.0)
    width, length = (round(share * height_m) for share in FOOTPRINT)
    picture = Image.fromarray(image).resize((width, length), Image.Resampling.BILINEAR)
    cos, sin, half = math.cos(state[3]), math.sin(state[3]), side_m / 2
    to_picture = (
        *(cos, sin, width / 2 - half * (cos + sin)),
        *(-sin, cos, length / 2 - half * (cos - sin)),
    )
    size, affine = (side_m, side_m), Image.Transform.AFFINE
    return np.array(picture.transform(size, affine, to_picture, Image.Resampling.BILINEAR))


def words_of(prompt: str) -> set[str]:
    return set(re.findall(r"[^\W\d]+", prompt.lower()))


def asked_height_m(prompt: str) -> float:
    number = re.search(r"\d+", prompt)
    return float(number[0]) if number else 50.0


def steering_inputs(way_m: np.ndarray, bearing_rad: np.ndarray) -> np.ndarray:
    """Return the turn, the distance and the descent that are left, each scaled to about 1."""
    east_m, north_m, up_m = way_m.T
    turn_rad = (np.arctan2(east_m, north_m) - bearing_rad + math.pi) % math.tau - math.pi
    distance_m = np.hypot(east_m, north_m)
    return np.stack([np.tanh(turn_rad * 1.5), np.tanh(distance_m / 8), np.tanh(up_m / 8)], -1)


class Lander:
    """The policy, for the huge-bench interface."""

    def __init__(self, weights: str | Path = WEIGHTS) -> None:
        with np.load(weights) as file:
            self.words = file["words"].tolist()
            self.weights = {k: v.astype(np.float32) for k, v in file.items() if k != "words"}

    def infer(self, observation: dict) -> dict:
        state, prompt = observation["observation/state"], observation["prompt"]
        here_m = self.locate(ground_map(observation["observation/image"], state, PATCH_M))
        up_m = asked_height_m(prompt) + GROUND_Z_M - state[2]
        way_m = np.append(self.goal_of(prompt) - here_m, up_m)
        distance_m = math.hypot(*way_m[:2])
        steps = self.steer(steering_inputs(way_m, state[3]))
        level_m = steps[:, :1] * way_m[:2] / max(distance_m, 1e-6)
        return {"actions": np.hstack([level_m, steps[:, 1:]]), "believed_distance_m": distance_m}

    def locate(self, patch: np.ndarray) -> np.ndarray:
        """Return how far east and north the middle of a patch of ground lies."""
        half = PATCH_M // 2
        x = patch.reshape(half, 2, half, 2, 3).mean(axis=(1, 3)).transpose(2, 0, 1) / 64 - 1.5
        for layer in ("eye.0", "eye.2", "eye.4"):
            x = np.maximum(self._convolve(layer, x), 0)
        hidden = np.maximum(self._linear("eye.7", x.ravel()), 0)
        scores = self._linear("eye.9", hidden).reshape(2, -1)
        # A mean over all bins would fall between two places that look alike.
        is_near_best = np.abs(BINS_M - BINS_M[scores.argmax(axis=1), None]) <= 12
        shares = np.exp(scores - scores.max(axis=1, keepdims=True)) * is_near_best
        return shares @ BINS_M / shares.sum(axis=1)

    def goal_of(self, prompt: str) -> np.ndarray:
        """Return the sum of what each known word adds to a position."""
        said = words_of(prompt)
        return np.array([word in said for word in self.words]) @ self.weights["word_places_m"]

    def steer(self, inputs: np.ndarray) -> np.ndarray:
        for layer in ("pilot.0", "pilot.2"):
            inputs = np.maximum(self._linear(layer, inputs), 0)
        return self._linear("pilot.4", inputs).reshape(CHUNK, 3) * STEP_UNITS

    def _linear(self, layer: str, x: np.ndarray) -> np.ndarray:
        return self.weights[f"{layer}.weight"] @ x + self.weights[f"{layer}.bias"]

    def _convolve(self, layer: str, x: np.ndarray) -> np.ndarray:
        """Apply a convolution of size 4, with a stride of 2 and a padding of 1."""
        windows = sliding_window_view(np.pad(x, ((0, 0), (1, 1), (1, 1))), (4, 4), (1, 2))
        kernels, bias = self.weights[f"{layer}.weight"], self.weights[f"{layer}.bias"]
        sums = np.tensordot(kernels, windows[:, ::2, ::2], ((1, 2, 3), (0, 3, 4)))
        return sums + bias[:, None, None]
