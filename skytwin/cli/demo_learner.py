"""The demo's real policy, from examples/learner: its landings, and its probe."""

from pathlib import Path

from skytwin_core.files.bundled import bundled
from skytwin_hil.flight.flight import Flight
from skytwin_hil.flight.runner import run_episode
from skytwin_hil.policies import make_policy, policy_config
from skytwin_hil.tasks import generate_task, mixed_seed
from skytwin_replay.episode.config import ComponentConfig, FlightOptions, FlightSpec
from skytwin_replay.episode.scene_resolver import SceneResolver
from skytwin_replay.readers.base import LoadOptions
from skytwin_scene.scene import Scene

FOLDER = "learner"
FILES = (bundled("examples/learner/policy.py"), bundled("examples/learner/weights.npz"))
POLICY = f"{FILES[0]}:Lander"
LANDINGS = {
    "land-clock-tower": ("clock tower", 1),
    "land-warehouse": ("warehouse", 0),
    "land-windmill": ("windmill", 0),
    "land-fountain": ("fountain", 0),
    "land-office-tower": ("office tower", 0),
    "land-footbridge": ("footbridge", 1),
}
"""Each landing's target and draw. It was not trained on the first two targets."""

_INTERFACE = ComponentConfig("huge-bench")
_PROBE_BUDGET = 300


def fly_landing(name: str, scene: Scene, path: Path) -> None:
    target, draw = LANDINGS[name]
    seed = mixed_seed(draw, target)
    spec = FlightSpec(
        scene.source,
        "landing",
        _INTERFACE,
        seed=seed,
        target=target,
        policy=policy_config(POLICY),
        frames="read",
    )
    task = generate_task("landing", scene, seed, target=target)
    flight = Flight(spec, path, scene=scene, task=task)
    if error := run_episode(flight, make_policy(spec.policy, _INTERFACE.kind)):
        raise error


def probe_landings(scene: Scene, demo: Path) -> None:
    """Probe the learner on its landings, unless the demo's folder has that probe."""
    from skytwin_eval.probe.request import ProbeRequest, keep
    from skytwin_replay.runs.run import load_run

    request = ProbeRequest(FlightOptions(policy=policy_config(POLICY)), budget=_PROBE_BUDGET)
    output = request.output(demo, None, None)
    if not output.path.exists():
        paths = [demo / FOLDER / f"{name}.mcap" for name in LANDINGS]
        result = request.probe_run(load_run(paths, LoadOptions(SceneResolver(scene))))
        if not result.finished:  # A probe takes Ctrl-C as a request for its answers so far.
            raise KeyboardInterrupt
        keep(result, output)
