"""A pytest plugin for tests that fly in real time, on machines that sometimes stand still.

After a freeze of seconds, a lost link is the right outcome, so the trial proves nothing. Only a
test that failed during a measured freeze is flown again, and it must then pass as it is.
"""

import tempfile
import threading
import time

import pytest

_TICK_S = 0.1
_FREEZE_S = 1.5


class MachineFrozeError(Exception):
    pass


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("real_time"):
            item.add_marker(pytest.mark.flaky(reruns=2, only_rerun=["MachineFrozeError"]))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    if not item.get_closest_marker("real_time"):
        return (yield)
    done, gaps_s = threading.Event(), [0.0]
    watcher = threading.Thread(target=_watch, args=(done, gaps_s))
    watcher.start()
    try:
        try:
            return (yield)
        finally:
            done.set()
            watcher.join()
    except Exception as error:
        if max(gaps_s) > _FREEZE_S:
            raise MachineFrozeError(f"It stood still for {max(gaps_s):.1f} s.") from error
        raise


def _watch(done, gaps_s):
    """It writes, as the stand-ins do, since a busy disk freezes them too."""
    with tempfile.TemporaryFile(buffering=0) as file:
        while not done.is_set():
            began_s = time.monotonic()
            file.write(b".")
            done.wait(_TICK_S)
            gaps_s.append(time.monotonic() - began_s)
