"""Train the recurrent policy by behaviour cloning, fly its variants and write the rollouts.

    python -m benchmarks.learned.train --out runs/learned

It needs torch, and takes about ten minutes on one core. Other hardware rounds differently and gives
other flights, so labels hold only for the flights that they were made from.
"""

import argparse
import copy
import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import count, cycle, islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.learned.policy import (
    ACTION_UNITS,
    CHUNK,
    VARIANTS,
    Language,
    Network,
    RecurrentPolicy,
    Variant,
    motion_features,
    name_in,
    to_body,
    words_in,
)
from benchmarks.learned.rollouts import fly, states_of, write_rollouts
from skytwin_core.utils.arrays import Floats
from skytwin_hil.tasks import generate_task, mixed_seed, target_names
from skytwin_replay.episode.task import Task
from skytwin_replay.episode.task_kinds import TaskKind
from skytwin_scene.load import open_scene
from skytwin_scene.scene import Scene

DEMONSTRATIONS: dict[TaskKind, int] = {
    "landing": 600,
    "inspection-b": 500,
    "orbit-h": 400,
    "inspection-r": 400,
    "orbit-r": 400,
    "mapping": 400,
    "spiral-down": 250,
    "traversal": 250,
}
HELD_OUT = {"water tower", "windmill", "brick apartment block", "north street", "wheat field"}
"""No demonstration names these places."""
FIRST_FLIGHT_SEED = 100_000
"""The demonstrations' seeds are all lower."""

_BATCH = 24
_DISTURBANCE = torch.tensor([1.5, 1.5, 1.2, 0.1])
"""How far training states lie from the expert's: x, y and z in metres, and bearing in radians."""


def draw_task(kind: TaskKind, scene: Scene, seed: int, held_out: bool) -> Task:
    """Generate a task at a place that is held out, or at one that is not."""
    names = [name for name in target_names(kind, scene) if (name in HELD_OUT) == held_out]
    # A traversal needs something tall, which some of the places are not.
    names = [name for name in names if kind != "traversal" or name != "football pitch"]
    target = str(np.random.default_rng(seed).choice(names))
    return generate_task(kind, scene, mixed_seed(seed, target), target=target)


def learn_language(tasks: list[Task]) -> Language:
    """Collect the prompts' words, and take each name for the middle of what was flown there."""
    middles_m = defaultdict(list)
    for task in tasks:
        if task.kind not in ("landing", "traversal"):
            main = next(stage for stage in task.route.stages if stage.main)
            flown_m = task.route.positions_m[main.first : main.last + 1, :2]
            middles_m[name_in(task.instruction)].append((flown_m.min(0) + flown_m.max(0)) / 2)
    vocabulary = sorted(set().union(*(words_in(task.instruction) for task in tasks)))
    return Language(vocabulary, {name: np.mean(each, axis=0) for name, each in middles_m.items()})


def batches(tasks: list[Task], language: Language) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield prompts and the expert's states for ever. Routes in a batch are of similar length."""
    prompts = torch.stack([language.encode(task.instruction) for task in tasks])
    routes = [_unwrapped_states(task) for task in tasks]
    lengths = torch.tensor([len(route) for route in routes])
    while True:
        groups = (lengths + 60 * torch.randn(len(routes))).argsort().split(_BATCH)
        for group in (groups[number] for number in torch.randperm(len(groups))):
            rows = torch.arange(lengths[group].max() + CHUNK)
            # A route that has ended stays at its last state, which teaches the policy to hover.
            padded = [routes[each][rows.clamp(max=lengths[each] - 1)] for each in group]
            yield prompts[group], torch.stack(padded)


def disturbed_examples(expert: Tensor) -> tuple[Tensor, Tensor]:
    """Return states near the expert's, one for each chunk, and chunks that lead back to its route.

    The pace varies too, so that the network cannot merely count the chunks.
    """
    size, length = expert.shape[:2]
    strides = torch.randint(CHUNK - 2, CHUNK + 3, (size, length // CHUNK))
    strides[:, 0] = 0
    rows = (strides.cumsum(1)[..., None] + torch.arange(CHUNK + 1)).clamp(max=length - 1)
    ahead = expert[torch.arange(size)[:, None, None], rows]
    offsets = torch.randn(*strides.shape, 4) * _DISTURBANCE * 2 * torch.rand(size, 1, 1) ** 2
    offsets = (offsets + offsets.roll(1, dims=1)) / 2**0.5
    offsets[:, 0] = 0
    states = ahead[:, :, 0] + offsets
    steps = ahead.diff(dim=2) - offsets[:, :, None] / CHUNK
    return states, to_body(steps, states[..., 3:]) / ACTION_UNITS


def train(tasks: list[Task], language: Language, updates: int) -> dict[float, Network]:
    """Return the checkpoints that the variants need, by their share of the training."""
    network = Network(len(language.vocabulary))
    optimiser = torch.optim.AdamW(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, updates, pct_start=0.05)
    shares = {round(each.trained_share * updates): each.trained_share for each in VARIANTS.values()}
    checkpoints = {}
    for update, (prompts, expert) in enumerate(islice(batches(tasks, language), updates), 1):
        states, wanted = disturbed_examples(expert)
        chunks, _ = network(prompts, motion_features(prompts, states))
        optimiser.zero_grad()
        nn.functional.smooth_l1_loss(chunks, wanted, beta=0.1).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 0.5)
        optimiser.step()
        schedule.step()
        if update in shares:
            checkpoints[shares[update]] = copy.deepcopy(network)
    return checkpoints


def fly_variants(
    checkpoints: dict[float, Network], language: Language, scene: Scene, out: Path
) -> None:
    """Fly each variant on the eight tasks in turn, with a new seed for every flight."""
    kinds, seeds = cycle(DEMONSTRATIONS), count(FIRST_FLIGHT_SEED)

    def flight(variant: Variant) -> tuple[Task, Floats]:
        seed = next(seeds)
        task = draw_task(next(kinds), scene, seed, variant.held_out_names)
        policy = RecurrentPolicy(checkpoints[variant.trained_share], language, variant, seed)
        return task, fly(policy.infer, task, scene)

    for name, variant in VARIANTS.items():
        flights = [flight(variant) for _ in range(24 if name == "full" else 13)]
        write_rollouts(out / name, flights, f"gru {name}")


def _unwrapped_states(task: Task) -> Tensor:
    states = states_of(task.route)
    states[:, 3] = np.unwrap(states[:, 3])
    return torch.tensor(states, dtype=torch.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/learned"), help="a new folder")
    parser.add_argument("--updates", type=int, default=10_000, help="the length of the training")
    options = parser.parse_args()
    if options.out.exists():
        parser.error(f"{options.out} exists. Give a new folder as --out.")
    torch.set_num_threads(1)
    torch.manual_seed(0)
    scene = open_scene("demo")
    kinds = [kind for kind, number in DEMONSTRATIONS.items() for _ in range(number)]
    tasks = [draw_task(kind, scene, seed, held_out=False) for seed, kind in enumerate(kinds)]
    language, start_s = learn_language(tasks), time.process_time()
    checkpoints = train(tasks, language, options.updates)
    print(f"Trained on {len(tasks):,} routes in {time.process_time() - start_s:.0f} s of CPU time.")
    fly_variants(checkpoints, language, scene, options.out)
    print(f"Wrote the flights in {options.out}.")


if __name__ == "__main__":
    main()
