"""The pytest fixture `skytwin_sim`. Installing SkyTwin registers it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from skytwin.api.simulating import RunningSim


@pytest.fixture
def skytwin_sim(tmp_path: Path) -> Iterator[Callable[..., "RunningSim"]]:
    """Give `skytwin.sim`, set to record in the test's `tmp_path` and to stop with the test."""
    from skytwin.api.simulating import sim

    def start(scene: str | Path, **options: Any) -> "RunningSim":
        running = sim(scene, **{"out": tmp_path, **options})
        stack.callback(running.close)
        return running

    with ExitStack() as stack:
        yield start
