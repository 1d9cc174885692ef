"""How often the diagnosis names a cause for a learned policy's failure, and a fair one."""

import argparse
import json
from collections import Counter
from pathlib import Path

import skytwin

HERE = Path(__file__).parent
LEAST_NAMED, LEAST_FAIR = 0.9, 0.8


def failures_in(family):
    """Each failed flight's diagnosis, by its path within the family's folder."""
    found = {}
    for stages in sorted(family.glob("flights/**/stage_annotations")):
        for result in skytwin.score(stages.parent, scene="demo", stages=stages):
            if result.success is False:
                found[Path(result.path).relative_to(family).as_posix()] = result.diagnosis
    return found


def labels_in(family):
    """The causes that would be fair, by path."""
    flights = json.loads((family / "labels.json").read_text("utf-8"))["flights"]
    return {flight["path"]: flight["accepted"] for flight in flights}


def unfair(failures, labels):
    """The cause that was given, for each labelled flight whose label does not accept it."""
    causes = {path: failures[path].cause if path in failures else "none" for path in labels}
    return {path: cause for path, cause in causes.items() if cause not in labels[path]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("family", type=Path, nargs="?", default=HERE, help="with a labels.json")
    family = parser.parse_args().family.resolve()
    failures, labels = failures_in(family), labels_in(family)
    causes, missed = Counter(found.cause for found in failures.values()), unfair(failures, labels)
    for path, cause in missed.items():
        print(f"{path}: {cause}, where the label accepts {' or '.join(labels[path])}")
    print(", ".join(f"{cause} {count}" for cause, count in causes.most_common()))
    named, fair = len(failures) - causes["unknown"], len(labels) - len(missed)
    print(f"A cause for {named} of {len(failures)} failures ({named / len(failures):.0%})")
    print(f"A fair one for {fair} of {len(labels)} labelled ({fair / len(labels):.0%})")
    raise SystemExit(named < LEAST_NAMED * len(failures) or fair < LEAST_FAIR * len(labels))


if __name__ == "__main__":
    main()
