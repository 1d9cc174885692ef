"""The viewer's list, and a report, over 200,000 made-up results.

An action's time runs until its panels are HTML. The baseline is sorting the results once.
"""

import time

from skytwin_replay.runs.summary import worst_first
from skytwin_viewer.app import panels
from skytwin_viewer.app.state import ViewState
from skytwin_viewer.model.catalog import Catalog
from skytwin_viewer.report import report
from tests.viewer.long_runs import long_run

EPISODES = 200_000
MOST_RATIO = 3
"""For an action."""
MOST_PANELS_MB, MOST_REPORT_MB = 3, 10
ACTIONS = (
    ("episode", "1"),
    ("only", "cause:drift"),
    ("only", "cause:"),
    ("search", "gate"),
    ("search", "gate 97"),
    ("search", ""),
    ("sort", "score"),
    ("sort", "worst first"),
    ("group", "scene"),
    ("more", ""),
)


def timed(work, *arguments):
    start = time.process_time()
    return work(*arguments), time.process_time() - start


def opened(run):
    state = ViewState(Catalog([run]).snapshot)
    state.open_most_relevant()
    panels.slow_panels(state, None)
    return state


def panels_mb(state, action):
    state.apply(*action)
    return sum(map(len, panels.slow_panels(state, None).values())) / 1e6


def main():
    opened(long_run(10)[0])  # Compiling happens once.
    run, read = long_run(EPISODES)
    _, baseline_s = timed(lambda: sorted(run.results, key=worst_first))
    print(f"Sorting {EPISODES:,} results: {baseline_s:.2f} s")
    state, took_s = timed(opened, run)
    print(f"{'opening':22}{took_s:6.2f} s {took_s / baseline_s:5.1f} ×")
    met = True
    for action in ACTIONS:
        size_mb, took_s = timed(panels_mb, state, action)
        print(f"{' '.join(action):22}{took_s:6.2f} s {took_s / baseline_s:5.1f} × {size_mb:.2f} MB")
        met &= took_s < MOST_RATIO * baseline_s and size_mb < MOST_PANELS_MB
    print(f"The viewer read {len(read)} episodes.")
    read.clear()
    page, took_s = timed(report, [run])
    print(f"A report: {len(page) / 1e6:.1f} MB in {took_s:.0f} s, from {len(read):,} episodes.")
    raise SystemExit(not met or len(page) / 1e6 >= MOST_REPORT_MB)


if __name__ == "__main__":
    main()
