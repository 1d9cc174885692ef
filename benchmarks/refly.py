"""The gap between the twin and each flight log in a folder that has setpoints.

python -m benchmarks.refly ../shared/data/logs --vehicles quadrotor px4
"""

import argparse
import tempfile
from pathlib import Path

import skytwin
from tests.support.isolation import isolated


def cells(log: Path, vehicle: str) -> list[str]:
    with tempfile.TemporaryDirectory() as out:
        try:
            found = skytwin.refly(log, vehicle=vehicle, out=out)
        except skytwin.SkyTwinError as error:
            return [f"refused: {error}"]
    if (gap := found.twin.gap) is None or found.twin.ended_early:
        return [f"ended early: {found.twin.ended_early}"]
    parted = "never" if gap.parted_s is None else f"after {gap.parted_s:.1f} s"
    return [f"{gap.duration_s:.0f} s", f"{gap.rms_m:.2f} m", f"{gap.max_m:.2f} m", parted]


def main() -> None:
    from benchmarks import refly  # Another process can import a function only by this name.

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--vehicles", nargs="+", default=["quadrotor"])
    parser.add_argument("--names", default="real_*", help="a pattern for the logs' names")
    given = parser.parse_args()
    for log in sorted(given.folder.glob(given.names)):
        for vehicle in given.vehicles:
            row = [f"`{log.name}`", f"`{vehicle}`", *isolated(refly.cells, log, vehicle)]
            print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
