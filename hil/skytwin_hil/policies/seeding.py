"""Seeding the random generators that Python, NumPy and torch each keep for a whole process."""

import random
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

import numpy as np

LOADING_SEED = 0
"""The seed for importing and making a policy, which then serves flights of any seed."""


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the generators, and afterwards give the caller's own streams back."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        random.seed(seed)
        np.random.seed(seed % 2**32)  # noqa: NPY002
        if torch := sys.modules.get("torch"):
            gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()
            stack.enter_context(torch.random.fork_rng(gpus))
            torch.manual_seed(seed % 2**64)
        else:
            sys.meta_path.insert(0, finder := _SeedingTorch(seed % 2**64))
            stack.callback(sys.meta_path.remove, finder)
        yield


class _SeedingTorch(MetaPathFinder):
    """Seeds torch as soon as it is imported, which a policy may leave until it is first asked."""

    def __init__(self, seed: int) -> None:
        self._seed = seed

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "torch" or (spec := PathFinder.find_spec(name)) is None or not spec.origin:
            return None
        loader: Any = spec.loader
        run = loader.exec_module

        def run_and_seed(torch: ModuleType) -> None:
            run(torch)
            torch.manual_seed(self._seed)

        loader.exec_module = run_and_seed
        return spec
