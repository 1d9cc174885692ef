"""A recurrent policy for the `huge-bench` interface, and the variants of it that are flown.

A GRU is updated once for each chunk of ten steps, so it can remember how far a task has got. It
reads the prompt and the state, and ignores the pictures. A state is x, y, z and a bearing.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from skytwin_core.utils.arrays import Floats

CHUNK = 10
ACTION_UNITS = torch.tensor([1.0, 1.0, 1.0, 0.09])
"""The usual size of a step: forward, left and up in metres, and the turn in radians."""

_NAME = re.compile(r"(?:far side of )?the (.+?)(?: and | once| at the | below| that |[,.])")
_SHARPNESS = 20
_MOTION_FEATURES = 34
_NUMBERS = (r"(\d+) m above", r"radius of (\d+)", r"about (\d+)")


def name_in(prompt: str) -> str:
    """Return the name of the place that a prompt speaks of."""
    return _NAME.search(prompt.replace("the far side", "far side"))[1]


def words_in(prompt: str) -> set[str]:
    return set(re.findall(r"[a-z]+", prompt.lower()))


@dataclass(frozen=True)
class Language:
    """What the demonstrations taught about prompts: their words, and where each name lies."""

    vocabulary: list[str]
    places_m: Mapping[str, Floats]

    def encode(self, prompt: str) -> Tensor:
        """Return the named place's x and y, the prompt's three numbers and its bag of words."""
        numbers_m = [float(m[1]) if (m := re.search(each, prompt)) else 0 for each in _NUMBERS]
        words = words_in(prompt)
        bag = [word in words for word in self.vocabulary]
        return torch.tensor([*self.locate(name_in(prompt)), *numbers_m, *bag], dtype=torch.float32)

    def locate(self, name: str) -> Floats:
        """Return where a name lies. A new name lies among the known ones that are spelt like it."""
        weights = np.exp([_SHARPNESS * _likeness(name, known) for known in self.places_m])
        return np.average(list(self.places_m.values()), axis=0, weights=weights)


class Network(nn.Module):
    """An encoder, a GRU, and a head that gives a chunk of steps in the body frame."""

    def __init__(self, words: int, width: int = 128) -> None:
        super().__init__()
        self.prompt = nn.Linear(len(_NUMBERS) + words, width)
        self.motion = nn.Linear(_MOTION_FEATURES, width)
        self.encoder = nn.Sequential(nn.SiLU(), nn.Linear(width, width), nn.LayerNorm(width))
        self.gru = nn.GRU(width, width, batch_first=True)
        self.head = nn.Sequential(
            nn.Linear(2 * width, 2 * width), nn.SiLU(), nn.Linear(2 * width, CHUNK * 4)
        )

    def forward(
        self, prompts: Tensor, features: Tensor, memory: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return chunks of shape (batch, time, CHUNK, 4) in `ACTION_UNITS`, and the new memory."""
        told = torch.cat([prompts[:, 2:5] / 20, prompts[:, 5:]], dim=1)
        encoded = self.encoder(self.motion(features) + self.prompt(told)[:, None])
        recalled, memory = self.gru(encoded, memory)
        chunks = self.head(torch.cat([encoded, recalled], dim=-1))
        return chunks.unflatten(-1, (CHUNK, 4)), memory


def motion_features(prompts: Tensor, states: Tensor) -> Tensor:
    """Describe each of (batch, time, 4) states against the place, the start and the last state."""
    x_m, y_m, z_m, bearing_rad = states.unbind(-1)
    before = torch.cat([states[:, :1], states[:, :-1]], dim=1)
    moved, to_start = to_body(states - before, bearing_rad), states[:, :1] - states
    to_place_m = nn.functional.pad(prompts[:, None, :2] - states[..., :2], (0, 2))
    above_m, climb_m = z_m - prompts[:, None, 2], to_start[..., 2]
    columns = [
        *_offset_features(to_body(to_place_m, bearing_rad), prompts[:, None, 3]),
        *_offset_features(to_body(to_start, bearing_rad), torch.tensor(0.0)),
        *(to_place_m[..., :2] / 40).unbind(-1),
        *(moved[..., :3] / CHUNK).unbind(-1),
        moved[..., 3].sin(),
        *(x_m / 150, y_m / 150, z_m / 30 - 2, bearing_rad.cos(), bearing_rad.sin()),
        *(above_m / 40, (above_m / 8).tanh(), climb_m / 30, (climb_m / 8).tanh()),
        (z_m / 8 - 5).tanh(),
    ]
    return torch.stack(columns, dim=-1)


def to_body(deltas: Tensor, bearing_rad: Tensor) -> Tensor:
    """Turn changes of state into forward, left, up and turn, or back: it is its own inverse."""
    x, y, z, turn = deltas.unbind(-1)
    cos, sin = bearing_rad.cos(), bearing_rad.sin()
    return torch.stack([sin * x + cos * y, cos * x - sin * y, z, turn], dim=-1)


@dataclass(frozen=True)
class Variant:
    """A checkpoint, and the way in which it is deployed."""

    trained_share: float = 1.0
    """How much of the training its checkpoint has had."""
    held_out_names: bool = False
    """It is sent to places that no demonstration named."""
    action_scale: tuple[float, float, float, float] = (1, 1, 1, 1)
    """The error in its normalisation: forward, sideways, up and turn."""
    stale_chunks: int = 0
    """How old its observations are."""
    noise: float = 0.0
    """The spread of its sampled actions, in `ACTION_UNITS`."""
    memory_chunks: int | None = None
    """Its memory is cleared this often, as by a server that drops its state."""


VARIANTS = {
    "full": Variant(),
    "half_trained": Variant(trained_share=0.5),
    "early": Variant(trained_share=0.08),
    "held_out_names": Variant(held_out_names=True),
    "short_steps": Variant(action_scale=(0.7, 0.7, 0.7, 0.7)),
    "long_steps": Variant(action_scale=(1.3, 1.3, 1.15, 1)),
    "stale": Variant(stale_chunks=1),
    "noisy": Variant(noise=0.25),
    "forgetful": Variant(memory_chunks=6),
}


class RecurrentPolicy:
    """One flight of a variant. Make a new one for each flight, as it keeps a memory."""

    def __init__(self, network: Network, language: Language, variant: Variant, seed: int) -> None:
        self._network, self._language, self._variant = network, language, variant
        self._generator = torch.Generator().manual_seed(seed)
        self._states: list[Tensor] = []
        self._memory: Tensor | None = None

    @torch.no_grad()
    def infer(self, observation: dict) -> dict[str, Floats]:
        """Return the next chunk of changes of state."""
        variant = self._variant
        if variant.memory_chunks and len(self._states) % variant.memory_chunks == 0:
            self._memory = None
        self._states.append(torch.tensor(observation["observation/state"]))
        states = torch.stack(self._states[: max(1, len(self._states) - variant.stale_chunks)])
        prompts = self._language.encode(observation["prompt"])[None]
        features = motion_features(prompts, states[None])[:, -1:]
        chunks, self._memory = self._network(prompts, features, self._memory)
        chunk = chunks[0, 0] + variant.noise * torch.randn(4, generator=self._generator)
        steps = chunk * ACTION_UNITS * torch.tensor(variant.action_scale)
        return {"actions": to_body(steps, states[-1, 3]).numpy()}


def _offset_features(offset_m: Tensor, wanted_m: Tensor) -> list[Tensor]:
    """Describe a level offset in the body frame, coarsely when far and finely when near."""
    ahead_m, aside_m = offset_m[..., 0], offset_m[..., 1]
    range_m = torch.hypot(ahead_m, aside_m)
    direction = [ahead_m / (range_m + 1), aside_m / (range_m + 1)]
    coarse = [ahead_m / 40, aside_m / 40, range_m / 40]
    fine = [ahead_m / 8, aside_m / 8, (range_m - wanted_m) / 8, range_m / 8 - 2.5]
    return [*direction, *coarse, *(each.tanh() for each in fine)]


def _likeness(name: str, other: str) -> float:
    """Return the share of their three-letter runs that two names have in common."""
    first, second = ({text[i : i + 3] for i in range(len(text) - 2)} for text in (name, other))
    return len(first & second) / len(first | second)
