"""Flying from Python: `fly` and `make_env`."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skytwin.api.messages import FLYING, in_python_terms
from skytwin_core.files.access import expanded
from skytwin_core.utils.optional_deps import require
from skytwin_core.utils.validation import validated
from skytwin_hil.flight.options import Choice, interface_config, vehicle_config
from skytwin_hil.flight.resolve import FlightRequest
from skytwin_hil.flight.runner import PolicyRunner, result_of
from skytwin_hil.policies import adapt, make_policy, policy_config
from skytwin_hil.policies.python.adapter import suited_interface
from skytwin_hil.vehicles import is_real, not_from_here, operator_for
from skytwin_replay.analysis.result import Result
from skytwin_replay.episode.config import (
    ComponentConfig,
    FlightOptions,
    Latency,
    deadlines,
    latency_from,
)
from skytwin_replay.episode.scene_resolver import SceneResolver

if TYPE_CHECKING:
    from gymnasium import Env

__all__ = ["fly", "make_env"]


@in_python_terms(FLYING)
def fly(
    scene: str | Path,
    task: str | Path,
    policy: Any = "expert",
    *,
    out: str | Path,
    vehicle: Choice = "kinematic",
    interface: Choice | None = None,
    seed: int = 0,
    target: str | None = None,
    length: str | None = None,
    lod_px: float | None = None,
    latency_s: Latency | None = None,
    timeout_s: float | None = None,
    warm_up_s: float | None = None,
    arm: bool = False,
    dry_run: bool = False,
) -> Result:
    """Fly one episode, record it in the folder `out`, and return its scores and diagnosis.

    `policy` is a name such as "expert", an address, a file, or your own class, object or function.
    `vehicle` and `interface` are each a name, a TOML file, or such a file's table. `seed`, `target`
    and `length` choose a generated task. `lod_px` lets the cameras merge distant splats.
    `timeout_s` limits each of the policy's answers, and `warm_up_s` its reset and a model's first
    answer. `latency_s` fixes how long after its observation an answer takes effect on a vehicle
    with physics. By default that is as long as the policy takes.

    A real aircraft needs `dry_run=True`, which commands nothing, or `arm=True`, which still asks
    for a confirmation at the terminal.

    A policy that fails ends its episode with that verdict. Only a fault in the arguments or the
    set-up raises SkyTwinError.
    """
    is_named = isinstance(policy, str | Path)
    if is_named:
        config = policy_config(str(policy))
    else:
        config = ComponentConfig(
            "object", {"name": getattr(policy, "__qualname__", type(policy).__qualname__)}
        )
        interface = interface or suited_interface(policy) or "native"
    options = {"seed": seed, "target": target, "length": length, "lod_px": lod_px}
    limits = deadlines(timeout_s, warm_up_s) | {"latency_s": latency_from(latency_s)}
    request = _request(scene, task, config, vehicle, interface, options | limits)
    operator = operator_for(request.options.vehicle.kind, arm, dry_run)
    flight = replace(request, operator=operator).resolve().flight(expanded(out))
    with closing(PolicyRunner()) as runner:
        runner.fly(flight, make_policy if is_named else lambda _, kind: adapt(policy, kind))
    return result_of(flight)


@in_python_terms(FLYING)
def make_env(
    scene: str | Path,
    task: str | Path,
    *,
    vehicle: Choice = "kinematic",
    interface: Choice = "native",
    target: str | None = None,
    length: str | None = None,
    lod_px: float | None = None,
    latency_s: Latency | None = None,
    out: str | Path | None = None,
) -> "Env[dict[str, Any], Any]":
    """Return a Gymnasium environment. With `out`, every episode is recorded in that folder.

    On a vehicle with physics, an action takes effect `latency_s` after its observation. By default
    that is at once, and with "measured" it is as long as the caller takes to call `step`.
    """
    require("gymnasium", extra="gym")
    from skytwin.api.environment import FlightEnv

    options: dict[str, Any] = {"target": target, "length": length, "lod_px": lod_px}
    options["latency_s"] = latency_from(latency_s)
    request = _request(scene, task, ComponentConfig("gymnasium"), vehicle, interface, options)
    if is_real(request.options.vehicle.kind):
        raise not_from_here(request.options.vehicle.kind)
    return FlightEnv(request, None if out is None else expanded(out))


def _request(
    scene: str | Path,
    task: str | Path,
    policy: ComponentConfig,
    vehicle: Choice,
    interface: Choice | None,
    options: dict[str, Any],
) -> FlightRequest:
    parts = {"policy": policy, "vehicle": vehicle_config(vehicle)}
    checked = validated(FlightOptions, parts | options, "The flight")
    scenes = SceneResolver(scene)
    chosen = None if interface is None else interface_config(interface)
    return FlightRequest(str(task), scenes, checked, chosen)
