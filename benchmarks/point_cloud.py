"""`scene import` on a synthetic LAZ of 50 million points: its peak memory and its time. Linux only.

The whole command runs in a new process, mesh and all. It needs 2.5 GB of scratch disk.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from pyproj import CRS

MOST_RESIDENT_BYTES = 10**9
POINTS_PER_M2 = 100

_BLOCK_POINTS = 500_000
_ORIGIN_M = np.array([576_000.0, 5_188_000.0, 160.0])


def write_cloud(path: Path, count: int) -> None:
    """Write rolling ground with a flat-roofed block every 60 m, in no spatial order."""
    import laspy

    header = laspy.LasHeader(version="1.4", point_format=7)
    header.offsets, header.scales = _ORIGIN_M, np.full(3, 0.01)
    header.add_crs(CRS("EPSG:32615"))
    rng, side_m = np.random.default_rng(0), (count / POINTS_PER_M2) ** 0.5
    with laspy.open(path, "w", header=header) as writer:
        for start in range(0, count, _BLOCK_POINTS):
            size = min(_BLOCK_POINTS, count - start)
            x_m, y_m = rng.uniform(0, side_m, (2, size))
            is_roof = (x_m % 60 < 20) & (y_m % 60 < 20)
            z_m = np.where(is_roof, 20, 6 * np.sin(x_m / 50) * np.cos(y_m / 70))
            points = laspy.ScaleAwarePointRecord.zeros(size, header=header)
            positions_m = np.column_stack([x_m, y_m, z_m + rng.normal(0, 0.03, size)])
            points.x, points.y, points.z = (positions_m + _ORIGIN_M).T
            points.red, points.green = np.where(is_roof, [[50_000], [15_000]], [[15_000], [40_000]])
            writer.write_points(points)


def measure(count: int) -> tuple[int, float]:
    """Return an import's peak resident bytes, mapped files included, and its processor time."""
    with tempfile.TemporaryDirectory() as scratch:
        write_cloud(cloud := Path(scratch, "cloud.laz"), count)
        command = ["scene", "import", str(cloud), "--out", f"{scratch}/scene"]
        environment = os.environ | {"SKYTWIN_CACHE": f"{scratch}/cache"}
        child = subprocess.Popen([sys.executable, "-m", "skytwin", *command], env=environment)
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit("The import failed.")
    peak_bytes, processor_s = 1024 * usage.ru_maxrss, usage.ru_utime + usage.ru_stime
    print(f"{count:,} points: {peak_bytes / 1e6:,.0f} MB, {processor_s:.0f} s of processor time")
    return peak_bytes, processor_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=50_000_000, help="in the larger cloud")
    count = parser.parse_args().points
    small, large = measure(count // 50), measure(count)
    memory, time = np.divide(large, small)
    print(f"50 times the points: {memory:.2g} times the memory, {time:.2g} times the time")
    if large[0] >= MOST_RESIDENT_BYTES:
        sys.exit("Missed.")


if __name__ == "__main__":
    main()
