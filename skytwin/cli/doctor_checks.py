"""What `doctor` checks. Each check tries the thing itself, and a failure carries its remedy."""

import socket
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from skytwin_core.files.access import cache_dir
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.registry import PluginEntry, PluginError, Registry, installed_entries

if TYPE_CHECKING:
    from skytwin_hil.vehicles.base import SimulatedAutopilot

_EXTRAS = {
    "torch": ("torch", "torch policies"),
    "gym": ("gymnasium", "`make_env`"),
    "rerun": ("rerun", "Rerun recordings"),
    "survey": ("laspy", "importing LAS, LAZ, GeoTIFF and Draco"),
    "cluster": ("ray", "`eval --ray`"),
}
_VIEWER_PORT = 8080


class CheckResult(NamedTuple):
    passed: bool | None
    """It is None for something that is optional and absent."""
    text: str


def run_checks(
    programs: Mapping[str, str | None], connect: str | None, simulator: bool
) -> Iterator[tuple[str, CheckResult]]:
    """Yield each check's subject and result. `programs` has the paths of simulated autopilots."""
    from skytwin_hil.vehicles import simulated_autopilots

    checks: dict[str, Callable[[], CheckResult]] = {
        "cache": _cache,
        "renderer": _renderer,
        "gpu": _gpu,
        **{extra: partial(_extra, extra) for extra in _EXTRAS},
        "ROS 2": _ros,
        "ports": _ports,
        "link": partial(_link, connect, simulator),
    }
    for kind, autopilot in simulated_autopilots().items():
        checks[autopilot.name] = partial(_sitl, kind, autopilot, programs.get(autopilot.setting))
    for subject, check in checks.items():
        try:
            yield subject, check()
        except (SkyTwinError, OSError) as error:
            yield subject, CheckResult(False, str(error))
    for result in check_plugins() or [CheckResult(None, "None is installed.")]:
        yield "plugins", result


def check_plugins() -> list[CheckResult]:
    """Return a result for each installed plugin."""
    packages = groupby(installed_entries(), key=lambda entry: entry.package)
    return [_plugin(list(entries)) for _, entries in packages]


def _plugin(entries: list[PluginEntry]) -> CheckResult:
    """Load every entry point of one package, and say what it adds and what is wrong with it."""
    registries = {registry.group: registry for registry in _registries()}
    package = f"{entries[0].package} {entries[0].version}"
    added, problems = [], []
    for entry in entries:
        if (registry := registries.get(entry.group)) is None:
            problems.append(
                f"The plugin {package} uses the group `skytwin.{entry.group}`, which does not "
                f"exist. Choose from: skytwin.{', skytwin.'.join(registries)}."
            )
            continue
        try:
            registry.load(entry)
            added.append(f"the {registry.noun} `{entry.name}`")
        except PluginError as error:
            problems.append(str(error))
    works = [f"{package} adds {', '.join(added)}."] if added else []
    return CheckResult(not problems, " ".join([*dict.fromkeys(problems), *works]))


def _registries() -> list[Registry[Any]]:
    from skytwin.export import EXPORTERS
    from skytwin_hil.interfaces import INTERFACES
    from skytwin_hil.policies.registry import POLICIES
    from skytwin_hil.vehicles import VEHICLES
    from skytwin_replay.analysis.diagnosis.plugin_rules import DIAGNOSIS_RULES
    from skytwin_replay.analysis.metrics.registry import METRICS
    from skytwin_replay.episode.task_kinds import TASKS
    from skytwin_replay.readers.registry import READERS

    return [READERS, METRICS, DIAGNOSIS_RULES, TASKS, VEHICLES, INTERFACES, POLICIES, EXPORTERS]


def _cache() -> CheckResult:
    try:
        cache_dir().mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=cache_dir()).close()
    except OSError as error:
        return CheckResult(False, f"{cache_dir()}: {error.strerror}. Set SKYTWIN_CACHE to another.")
    return CheckResult(True, f"{cache_dir()} can be written. SKYTWIN_CACHE moves it.")


def _renderer() -> CheckResult:
    from skytwin_core.geometry.camera import Camera, Intrinsics
    from skytwin_scene.load import open_scene
    from skytwin_scene.render import renderer_for
    from skytwin_scene.splats.data import Splats, sh_from_rgb
    from skytwin_scene.splats.formats.ply import write_ply

    rgb, opacity = np.array([[1.0, 0.5, 0.0]]), np.array([0.8])
    splat = Splats(np.array([[0, 0, 5]]), np.ones((1, 3)), np.eye(1, 4), opacity, sh_from_rgb(rgb))
    if not (path := cache_dir() / "test-splat.ply").exists():
        write_ply(path, splat)
    renderer = renderer_for(open_scene(path))
    assert renderer is not None
    camera = Camera(Intrinsics(33, 33, 20, 20, 16.5, 16.5), np.eye(3), np.zeros(3))
    if np.abs(renderer.render([camera])[0][16, 16] - 255 * opacity * rgb).max() > 2:
        return CheckResult(False, f"{renderer.name} drew a test splat wrongly. Reinstall numba.")
    return CheckResult(True, f"A test splat came out right, on the {renderer.name} renderer.")


def _gpu() -> CheckResult:
    from skytwin_scene.render.backend import gsplat_problem

    if find_spec("gsplat") is None:
        return CheckResult(
            None, 'Not installed. With an NVIDIA card, run: pip install "skytwin[gpu]"'
        )
    if problem := gsplat_problem():
        return CheckResult(False, f"{problem}. Correct that, or set SKYTWIN_RENDERER=cpu.")
    return CheckResult(True, "gsplat renders.")


def _extra(extra: str) -> CheckResult:
    module, use = _EXTRAS[extra]
    if find_spec(module) is None:
        return CheckResult(None, f'Not installed. For {use}, run: pip install "skytwin[{extra}]"')
    return CheckResult(True, f"Installed, for {use}.")


def _ros() -> CheckResult:
    from skytwin_hil.ros2.loading import load_rclpy

    if find_spec("rclpy") is None:
        use = "For a ROS 2 node, mavros or a DJI aircraft"
        return CheckResult(None, f"Not found. {use}, run: source /opt/ros/DISTRO/setup.bash")
    load_rclpy()
    return CheckResult(True, "rclpy loads.")


def _ports() -> CheckResult:
    from skytwin_hil.vehicles.px4.sitl.instances import claim

    with ExitStack() as stack:
        instance = claim(None, True, stack).number
    try:
        socket.create_server(("127.0.0.1", _VIEWER_PORT)).close()
        viewer = f"The viewer's {_VIEWER_PORT} is free"
    except OSError:
        viewer = f"{_VIEWER_PORT} is taken, so the viewer will use the next free port"
    return CheckResult(True, f"{viewer}. PX4's instance {instance} is free.")


def _link(url: str | None, simulator: bool) -> CheckResult:
    if url is None:
        return CheckResult(None, "Not tried. Give --connect URL to check an autopilot.")
    from skytwin_hil.vehicles.self_test import listen_to

    heard, refusals = listen_to(url, simulator)
    return CheckResult(not refusals, " ".join([heard, *(refusals or ["It could be armed."])]))


def _sitl(kind: str, autopilot: "SimulatedAutopilot", given: str | None) -> CheckResult:
    if not (path := autopilot.path(given)):
        remedy = f"{autopilot.name} SITL, and give --{autopilot.setting} or {autopilot.variable}"
        return CheckResult(None, f"Not tried. Install or build {remedy}.")
    from skytwin_hil.vehicles.self_test import hover

    return CheckResult(True, hover(kind, path))
