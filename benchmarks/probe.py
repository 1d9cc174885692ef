"""What a probe of 500 queries costs SkyTwin itself, in the synthetic demo town.

The expert flies one task of each kind, and is then the policy, since it answers at once. The time
is the processor's. The baseline renders one view for each query, and does nothing else.
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import skytwin
from skytwin_scene.load import open_scene
from skytwin_scene.render import renderer_for

TARGET_S = 20.0
QUERIES = 500
ROUTES = ("landing", "orbit-h", "inspection-b", "inspection-r", "mapping", "traversal")
TASKS = {"huge-bench": ROUTES, "native": ROUTES, "aerialdojo": ("semantic-goal",) * 3}


class Looking:
    """A `native` policy that reads its pictures, which are otherwise never rendered."""

    def act(self, observation: skytwin.Observation) -> skytwin.Velocity:
        shade = sum(image[0, 0, 0] / 255 for image in observation.images.values())
        return skytwin.Velocity((5.0, shade, 0.0), frame="body")


class Searching:
    """An `aerialdojo` policy that reads its depth too, which is otherwise never cast."""

    def forward(self, observation: dict[str, Any]) -> str:
        return "forward" if observation["depth"][0].mean() > 20 else "rotl"


def rendering_s(folder: Path) -> float:
    """Return the time to render one query's pictures, over the poses of the run's episodes."""
    renderer, views = renderer_for(open_scene("demo")), []
    for path in sorted(folder.glob("*.mcap")):
        episode = skytwin.read_episode(path)
        poses = map(episode.true.pose_at, episode.step_t_s[:: len(episode.step_t_s) // 4])
        views += [[mount.camera_at(pose) for mount in episode.mounts] for pose in poses]
    start_s = time.process_time()
    for cameras in views:
        renderer.render(cameras)
    return (time.process_time() - start_s) / len(views)


def measure(interface: str, folder: Path, reads_depth: bool) -> float:
    flown, probed, length = {"kind": interface}, {"kind": interface}, None
    if interface == "aerialdojo":  # The expert's own flights need no depth.
        flown["depth_mode"], probed["depth_mode"], length = "off", "float32_m", "base"
    for seed, task in enumerate(TASKS[interface]):
        skytwin.fly("demo", task, out=folder, interface=flown, seed=seed, length=length)
    own = {"native": Looking, "aerialdojo": Searching if reads_depth else None}.get(interface)
    start_s = time.process_time()
    probe = skytwin.probe(folder, policy=own or "expert", interface=probed)
    took_s = (time.process_time() - start_s) * QUERIES / probe.queries
    baseline_s = rendering_s(folder) * QUERIES
    print(
        f"{interface:<11} {probe.queries} queries: {took_s:.1f} s for {QUERIES}, "
        f"{took_s / baseline_s:.2f} times the {baseline_s:.1f} s of rendering each"
    )
    return took_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--interface", choices=TASKS, nargs="+", default=["huge-bench", "native"])
    parser.add_argument("--depth", action="store_true", help="a search reads its depth too")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        times_s = [measure(name, Path(folder, name), given.depth) for name in given.interface]
    raise SystemExit(max(times_s) > TARGET_S)


if __name__ == "__main__":
    main()
