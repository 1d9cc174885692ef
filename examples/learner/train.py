"""Train policy.py on the landings that `skytwin generate` recorded. This needs torch.

skytwin generate --scene demo --task landing --episodes 70 --every 5 --out landings
python examples/learner/train.py landings weights.npz

Those two commands made the weights.npz that lies beside this file.
"""

import argparse
import io
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import policy
import pyarrow.parquet as pq
import torch
from PIL import Image
from torch import Tensor, nn

SHIFT_M = 16  # A patch is cut up to this far from the drone, which fills in between the routes.
NOISE_M = 1.0  # The pilot learns from positions that are about as wrong as the eye's will be.


@dataclass
class Landing:
    """One demonstration. Only the rows in `seen` have pictures, and so maps."""

    prompt: str
    states: np.ndarray
    actions: np.ndarray
    seen: list[int]
    maps: list[np.ndarray]


def read_landings(split: Path) -> Iterator[Landing]:
    lines = (split / "meta/episodes.jsonl").read_text().splitlines()
    for line, path in zip(lines, sorted(split.glob("data/*/*.parquet")), strict=True):
        rows = pq.read_table(path, columns=["state", "actions", "image"]).to_pydict()
        states, side_m = np.array(rows["state"]), policy.PATCH_M + 2 * SHIFT_M
        seen = [row for row, cell in enumerate(rows["image"]) if cell]
        images = (np.array(Image.open(io.BytesIO(rows["image"][row]["bytes"]))) for row in seen)
        maps = [policy.ground_map(*each, side_m) for each in zip(images, states[seen], strict=True)]
        yield Landing(json.loads(line)["tasks"][0], states, np.array(rows["actions"]), seen, maps)


def fit(name: str, network: nn.Module, loss_of_batch: Callable[[], Tensor], steps: int) -> dict:
    """Train a network, and return its weights."""
    optimiser = torch.optim.AdamW(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, steps, pct_start=0.1)
    for step in range(1, steps + 1):
        optimiser.zero_grad()
        (loss := loss_of_batch()).backward()
        optimiser.step()
        schedule.step()
        if step % 1000 == 0:
            print(f"{name}: step {step} of {steps}, loss {loss.item():.3f}", flush=True)
    return {f"{name}.{key}": value.half().numpy() for key, value in network.state_dict().items()}


def train_eye(landings: list[Landing], steps: int, rng: np.random.Generator) -> dict:
    """Learn where a patch of ground lies."""
    maps = np.stack([each for landing in landings for each in landing.maps])
    positions_m = np.concatenate([landing.states[landing.seen, :2] for landing in landings])
    # The mean of each 2 by 2 pixels, of which a patch takes every other.
    means = nn.functional.avg_pool2d(torch.tensor(maps).permute(0, 3, 1, 2) / 64 - 1.5, 2, 1)
    side = policy.PATCH_M - 1
    patches = means.unfold(2, side, 1).unfold(3, side, 1)[..., ::2, ::2]
    network = nn.Sequential(
        *(nn.Conv2d(3, 16, 4, 2, 1), nn.ReLU()),
        *(nn.Conv2d(16, 32, 4, 2, 1), nn.ReLU()),
        *(nn.Conv2d(32, 48, 4, 2, 1), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(48 * 4 * 4, 192), nn.ReLU()),
        nn.Linear(192, 2 * len(policy.BINS_M)),
    )

    def loss_of_batch() -> Tensor:
        rows = rng.integers(len(maps), size=64)
        left, top = rng.integers(2 * SHIFT_M + 1, size=(2, 64))
        middles_m = positions_m[rows] + np.column_stack([left - SHIFT_M, SHIFT_M - top])
        wanted = torch.tensor(-(((policy.BINS_M - middles_m.reshape(-1, 1)) / 4) ** 2)).softmax(1)
        scores = network(patches[rows, :, top, left]).reshape(wanted.shape)
        return nn.functional.cross_entropy(scores, wanted.float())

    return fit("eye", network, loss_of_batch, steps)


def train_words(landings: list[Landing]) -> dict:
    """Find, by least squares, what each word of an instruction adds to where its landing ends."""
    said = [policy.words_of(landing.prompt) for landing in landings]
    words = sorted(set().union(*said))
    counts = np.array([[word in each for word in words] for each in said], float)
    goals_m = np.array([landing.states[-1, :2] for landing in landings])
    places_m = np.linalg.lstsq(counts, goals_m, rcond=None)[0]
    return {"words": np.array(words), "word_places_m": places_m.astype(np.float32)}


def train_pilot(landings: list[Landing], rng: np.random.Generator) -> dict:
    """Learn the expert's next steps from the way that it had left to go."""
    ways_m = np.concatenate([each.states[-1, :3] - each.states[:, :3] for each in landings])
    bearings_rad = np.concatenate([each.states[:, 3] for each in landings])
    chunks = torch.tensor(np.concatenate([chunks_of(each) for each in landings])).float()
    network = nn.Sequential(
        *(nn.Linear(3, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU()),
        nn.Linear(64, 3 * policy.CHUNK),
    )

    def loss_of_batch() -> Tensor:
        rows = rng.integers(len(chunks), size=256)
        noisy_m = ways_m[rows] + rng.normal(0, NOISE_M, (256, 3)) * (1, 1, 0)
        inputs = torch.tensor(policy.steering_inputs(noisy_m, bearings_rad[rows])).float()
        return nn.functional.smooth_l1_loss(network(inputs), chunks[rows], beta=0.2)

    return fit("pilot", network, loss_of_batch, 3000)


def chunks_of(landing: Landing) -> np.ndarray:
    """Return for each row the steps that follow it. After the last, the drone stands still."""
    east_m, north_m, up_m, turn_rad = np.pad(landing.actions, ((0, policy.CHUNK), (0, 0))).T
    steps = np.column_stack([np.hypot(east_m, north_m), up_m, turn_rad]) / policy.STEP_UNITS
    return np.array([steps[row : row + policy.CHUNK].ravel() for row in range(len(landing.states))])


def report(lander: policy.Lander, landings: list[Landing]) -> None:
    middle = slice(SHIFT_M, -SHIFT_M)
    errors_m = [
        np.linalg.norm(lander.locate(ground[middle, middle]) - landing.states[row, :2])
        for landing in landings
        for row, ground in zip(landing.seen, landing.maps, strict=True)
    ]
    print(f"On test_seen, the eye's median error is {np.median(errors_m):.1f} m.")


def main() -> None:
    parser = argparse.ArgumentParser(description="Train policy.py on generated landings.")
    parser.add_argument("dataset", type=Path, help="the --out of `skytwin generate`")
    parser.add_argument("weights", type=Path, help="the .npz file to write")
    parser.add_argument("--steps", type=int, default=8000, help="how long to train the eye")
    arguments = parser.parse_args()
    splits = arguments.dataset / "task_overall"
    if not (splits / "train").is_dir():
        parser.error(f"{splits / 'train'} is not there. Make it with `skytwin generate`.")
    if arguments.weights.exists():
        parser.error(f"{arguments.weights} is already there. Give another name.")
    arguments.weights.parent.mkdir(parents=True, exist_ok=True)

    torch.manual_seed(0)
    torch.set_num_threads(1)  # The networks are too small to gain from more.
    torch.set_flush_denormal(True)
    rng, landings = np.random.default_rng(0), list(read_landings(splits / "train"))
    weights = train_words(landings) | train_pilot(landings, rng)
    weights |= train_eye(landings, arguments.steps, rng)
    with arguments.weights.open("wb") as file:
        np.savez_compressed(file, **weights)
    if (splits / "test_seen").is_dir():
        report(policy.Lander(arguments.weights), list(read_landings(splits / "test_seen")))


if __name__ == "__main__":
    main()
