"""Probing a policy from Python: `probe`."""

from pathlib import Path
from typing import Any

from skytwin.api.loading import load_options
from skytwin.api.messages import PROBING, in_python_terms
from skytwin_core.files.access import expanded
from skytwin_core.files.outputs import Output
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.validation import validated
from skytwin_eval.probe.request import DEFAULT_BUDGET, ProbeRequest, keep
from skytwin_hil.flight.options import Choice, interface_config
from skytwin_hil.policies import adapt, make_policy, policy_config
from skytwin_hil.policies.python.adapter import suited_interface
from skytwin_replay.episode.config import ComponentConfig, FlightOptions, deadlines
from skytwin_replay.readers.base import LoadOptions
from skytwin_replay.runs.addresses import split_address
from skytwin_replay.runs.probes.result import Probe
from skytwin_replay.runs.run import Run, load_run

__all__ = ["probe"]


@in_python_terms(PROBING)
def probe(
    *paths: str | Path,
    policy: Any,
    scene: str | Path | None = None,
    scenes: str | Path | None = None,
    stages: str | Path | None = None,
    tasks: str | Path | None = None,
    interface: Choice | None = None,
    budget: int = DEFAULT_BUDGET,
    step: int | None = None,
    seed: int = 0,
    out: str | Path | None = None,
    timeout_s: float | None = None,
    warm_up_s: float | None = None,
) -> Probe:
    """Ask a policy about the episodes beneath the paths, and return why it fails.

    `policy` is anything that `fly` takes, and gets at most `budget` queries. With `step`, only that
    step of one episode is probed. The result is also kept in the folder `out`, or else beside the
    first path.
    """
    request = probe_request(policy, interface, budget, seed, timeout_s, warm_up_s)
    options = load_options(scene=scene, scenes=scenes, stages=stages, tasks=tasks)
    run = open_addresses([str(path) for path in paths], options)
    return probe_and_keep(request, run, step, None if out is None else expanded(out))[0]


def probe_request(
    policy: Any,
    interface: Choice | None,
    budget: int,
    seed: int,
    timeout_s: float | None,
    warm_up_s: float | None,
) -> ProbeRequest:
    """Check a user's arguments. `policy` is a name, or a class, an object or a function."""
    if is_named := isinstance(policy, str | Path):
        config = policy_config(str(policy))
    else:
        name = getattr(policy, "__qualname__", type(policy).__qualname__)
        config = ComponentConfig("object", {"name": name})
        interface = interface or suited_interface(policy) or "native"
    given = {"policy": config, "seed": seed, **deadlines(timeout_s, warm_up_s)}
    return ProbeRequest(
        validated(FlightOptions, given, "The probe"),
        None if interface is None else interface_config(interface),
        budget,
        make_policy if is_named else lambda _, kind: adapt(policy, kind),
    )


def open_addresses(addresses: list[str], options: LoadOptions) -> Run:
    """Return the run of the episodes at some paths, of which `PATH#NAME` picks some."""
    wanted = [split_address(address) for address in addresses]
    run = load_run(list(dict.fromkeys(path for path, _ in wanted)), options)
    if not run.results:
        raise SkyTwinError(run.skipped[0].reason if run.skipped else "Give at least one path.")
    if all(name is None for _, name in wanted):
        return run
    rows = [
        row
        for row, source in enumerate(run.sources)
        if any(source.path.is_relative_to(path) and source.is_named(name) for path, name in wanted)
    ]
    if not rows:
        raise SkyTwinError(f"{addresses[0]}: no episode has that name. Check the part after `#`.")
    return run.only(rows, ())


def probe_and_keep(
    request: ProbeRequest, run: Run, step: int | None, out: Path | None, force: bool = False
) -> tuple[Probe, Output]:
    """Probe a run, or one step of its only episode, and return the result with its file."""
    if step is not None and len(run.results) > 1:
        raise SkyTwinError(
            f"--step is for one episode, and these are {len(run.results):,}. Name one, as "
            f"{run.results[0].path}."
        )
    part = None if step is None else f"{run.results[0].name}.step-{step}"
    output = request.output(run.paths[0], out, part, force)
    result = request.probe_run(run) if step is None else request.probe_step(run, 0, step)
    keep(result, output)
    return result, output
