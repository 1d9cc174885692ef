"""The confusion matrix of the diagnosis, on seeded synthetic faults."""

import argparse
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from skytwin_replay.readers.base import LoadOptions
from skytwin_replay.runs.discover import find_episodes
from tests.support.flights import faults
from tests.support.flights.cases import (
    all_cases,
    case_of,
    diagnosis_of,
    is_outcome,
    is_wrong,
    right_causes,
    without_stages,
)

MOST_WRONG = 0.02


def cases_on(rollouts, stages, seeds):
    """The same faults on the references of real rollouts."""
    tasks = [source.read().task for source in find_episodes(rollouts, LoadOptions(stages=stages))]
    for seed in seeds:
        rng = np.random.default_rng(seed)
        for task in tasks:
            reference = faults.Reference(task.kind, task.route)
            suited = (fault for fault, kinds in faults.FAULTS.items() if task.kind in kinds)
            yield from filter(None, (case_of(fault, reference, rng) for fault in suited))


def print_matrix(results):
    labels = defaultdict(Counter)
    for case, kind, found in results:
        labels[case.fault][found.cause, is_wrong(case, found.cause, kind)] += 1
    print("| Fault | Flights | Labels given (wrong ones in bold) |\n|---|---|---|")
    for fault in faults.FAULTS:
        counts = labels[fault.__name__]
        cells = (
            f"**`{cause}` {count}**" if wrong else f"`{cause}` {count}"
            for (cause, wrong), count in counts.most_common()
        )
        print(f"| {fault.__name__.replace('_', ' ')} | {counts.total()} | {', '.join(cells)} |")


def print_rates(name, results):
    right = [(c, found) for c, kind, found in results if found.cause in right_causes(c, kind)]
    timed = [
        found.step in case.steps for case, found in right if case.steps and found.cause != "none"
    ]
    outcomes = [is_outcome(case, found.cause) for case, _, found in results]
    wrong = np.mean([is_wrong(case, found.cause, kind) for case, kind, found in results])
    unknown = np.mean([found.cause == "unknown" for _, _, found in results])
    print(
        f"{name}: {len(right):,} of {len(results):,} right, {np.mean(outcomes):.1%} by their "
        f"outcome, {unknown:.1%} unknown, {wrong:.1%} wrong; step in its window for "
        f"{np.mean(timed):.1%}"
    )
    return wrong


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, default=(1000, 1025), metavar=("FROM", "TO"))
    parser.add_argument("--no-stages", action="store_true", help="hide the stages and the task")
    parser.add_argument("--references", type=Path, nargs=2, metavar=("ROLLOUTS", "STAGES"))
    args = parser.parse_args()
    seeds = range(*args.seeds)
    cases = cases_on(*args.references, seeds) if args.references else all_cases(seeds)
    shown = without_stages if args.no_stages else lambda episode: episode
    episodes = ((case, shown(case.episode)) for case in cases)
    results = [(case, episode.task.kind, diagnosis_of(episode)) for case, episode in episodes]

    print_matrix(results)
    print()
    for name, group in (("Clean", faults.CLEAN), ("Untidy", faults.UNTIDY)):
        names = {fault.__name__ for fault in group}
        print_rates(name, [result for result in results if result[0].fault in names])
    raise SystemExit(bool(print_rates("All", results) > MOST_WRONG))


if __name__ == "__main__":
    main()
