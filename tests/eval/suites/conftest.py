import logging
import shutil
import threading
from types import SimpleNamespace

import pytest

from skytwin_eval.suites import flying
from skytwin_eval.suites.workers.job_runner import JobRunner, SharedScene
from tests.eval.suites.suites import TWO_KINDS, evaluate, policy, write_suite
from tests.support.scenes.yard import write_yard


@pytest.fixture(scope="session")
def yard(tmp_path_factory):
    return write_yard(tmp_path_factory.mktemp("yard"))


@pytest.fixture(scope="session")
def flown(yard, tmp_path_factory):
    """A suite of two variants, its run, and what the command gave."""
    folder = tmp_path_factory.mktemp("eval")
    crossed = policy("mine", "Wanderer") + '[policies.expert]\nuse = "expert"\n'
    suite = write_suite(folder, yard, crossed, TWO_KINDS, "seeds = 2\npaper_tables = true")
    return suite, folder / "run", evaluate(suite, folder / "run", "--workers", 1)


@pytest.fixture
def copy(flown, tmp_path):
    return flown[0], shutil.copytree(flown[1], tmp_path / "a copy")


@pytest.fixture
def here(monkeypatch):
    """Jobs fly in this process. `before(job)` may act first, or give an outcome instead."""
    hooks = SimpleNamespace(before=lambda job: None)

    def executor_for(*_):
        runner = JobRunner(SharedScene(), threading.Event())
        return SimpleNamespace(
            fly=lambda jobs: (hooks.before(job) or runner.fly(job) for job in jobs),
            close=runner.close,
        )

    monkeypatch.setattr(flying, "executor_for", executor_for)
    monkeypatch.setattr(logging.getLogger("skytwin"), "propagate", True)
    return hooks
