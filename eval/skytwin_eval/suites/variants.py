"""A suite's variants: every combination of its policies, vehicles and faults."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from skytwin_core.files.access import expanded
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.validation import validated
from skytwin_eval.suites.checkpoints import PolicyEntry, policy_entries
from skytwin_eval.suites.programs import program_config
from skytwin_eval.suites.suite_file import (
    ComponentKeys,
    Faults,
    SuiteFile,
    is_program,
    path_in_suite,
)
from skytwin_hil.flight.options import checked_vehicle, interface_config, program_flag, read_vehicle
from skytwin_hil.policies import default_interface, policy_config
from skytwin_hil.policies.parsing import config_from_table
from skytwin_hil.sim.settings import NO_INTERFACE
from skytwin_hil.vehicles import VEHICLES, is_real, simulated_kinds
from skytwin_hil.vehicles.base import SimulatedAutopilot
from skytwin_replay.episode.config import ComponentConfig, Latency
from skytwin_replay.readers.index.checkpoint import Checkpoint
from skytwin_replay.readers.index.file import EPISODES, INDEX, LEDGER, LOGS, RULES, SETTINGS
from skytwin_replay.readers.index.trial import MarginTrial

MOST_VARIANTS = 1000

Programs = Mapping[str, str | None]
"""The path that was given for each simulated autopilot, by the name of its flag."""

_NAME = re.compile(r"\w[\w.-]{0,39}")
_TAKEN = (EPISODES, LOGS, INDEX, LEDGER, RULES, SETTINGS)


@dataclass(frozen=True)
class NamedComponent:
    """A policy or a vehicle, as the suite names it."""

    name: str
    part: ComponentConfig
    """Its kind and settings. `run.json` stores it under this name."""
    label: str | None = None
    depends_on: tuple[Path, ...] = ()
    interface: ComponentConfig | None = None
    """The interface that a policy flies through. A vehicle has none."""
    checkpoint: Checkpoint | None = None
    """A policy's place in its series, if a wildcard found it."""


@dataclass(frozen=True)
class Variant:
    """One combination of a policy, a vehicle and faults. It flies every task."""

    name: str
    """It also names the variant's folder, and is empty in a suite of one variant."""
    policy: NamedComponent
    vehicle: NamedComponent
    """Its settings include the faults."""
    faults: str
    trial: MarginTrial | None = None
    """What it tries, if `margins` added it. Its faults then have the trial's name."""
    latency_s: Latency = "measured"


def variants_of(file: SuiteFile, path: Path, programs: Programs) -> tuple[Variant, ...]:
    """Return the suite's variants, with their policies and vehicles checked."""
    faults = file.faults or {"none": Faults()}
    entries = _policy_entries(file, path)
    axes: dict[str, Mapping[str, Any]]
    axes = {"policies": entries, "vehicles": file.vehicles, "faults": faults}
    _check_names(axes, path)
    policies = {name: _policy(entry, path) for name, entry in entries.items()}
    vehicles = {name: _vehicle(name, entry, path) for name, entry in file.vehicles.items()}
    autopilots = (VEHICLES[vehicle.part.kind].autopilot for vehicle in vehicles.values())
    used = {autopilot.setting for autopilot in autopilots if autopilot}
    if unused := next((name for name in programs if programs[name] and name not in used), None):
        raise SkyTwinError(f"{path}: no vehicle in it is {unused}, so leave --{unused} out.")
    variants = []
    for names in product(*axes.values()):
        policy, vehicle, fault = names
        varying = [name for name, axis in zip(names, axes.values(), strict=True) if len(axis) > 1]
        faulty = _with_faults(vehicles[vehicle], fault, faults[fault], path, programs)
        latency_s = _latency_of(faulty, file, fault, path)
        variants.append(
            Variant("+".join(varying), policies[policy], faulty, fault, latency_s=latency_s)
        )
    if file.latency_s not in (0, "measured") and all(map(_teleports, vehicles.values())):
        raise SkyTwinError(f"{path}: its vehicles teleport, so leave `latency_s` out.")
    return tuple(variants)


@contextmanager
def errors_under(path: Path, key: str) -> Iterator[None]:
    """Add the suite's file and key to the message of any error that is raised in the block."""
    try:
        yield
    except SkyTwinError as error:
        raise SkyTwinError(f"{path}, `{key}`: {error}") from None


def _check_names(axes: Mapping[str, Mapping[str, Any]], path: Path) -> None:
    count = 1
    for axis, entries in axes.items():
        count *= len(entries)
        alike = Counter(name.casefold() for name in entries)
        for name in entries:
            if not _NAME.fullmatch(name) or name.casefold() in _TAKEN:
                raise SkyTwinError(
                    f"{path}: `{axis}.{name}` becomes a folder, so its name must be up to 40 "
                    "letters, digits, dots, dashes and underscores, and none of: "
                    f"{', '.join(_TAKEN)}."
                )
            if alike[name.casefold()] > 1:
                raise SkyTwinError(f"{path}: `{axis}.{name}` differs from another only in case.")
    if count > MOST_VARIANTS:
        raise SkyTwinError(f"{path}: {count:,} variants; the limit is {MOST_VARIANTS:,}. Split it.")


def _policy_entries(file: SuiteFile, path: Path) -> dict[str, PolicyEntry]:
    """Return the suite's policies by name, with one for each checkpoint of a wildcard."""
    entries: dict[str, PolicyEntry] = {}
    for name, written in file.policies.items():
        with errors_under(path, f"policies.{name}"):
            for entry in policy_entries(name, written, path):
                if entries.setdefault(entry.name, entry) is not entry:
                    raise SkyTwinError(f"Two policies would be called {entry.name}. Rename one.")
    return entries


def _policy(found: PolicyEntry, path: Path) -> NamedComponent:
    name, entry, checkpoint = found
    with errors_under(path, f"policies.{checkpoint.series if checkpoint else name}"):
        own, table = _split(entry, "policy")
        if is_program(table) and own.use is None:
            config, depends_on = program_config(table, path), _existing(own.depends_on, path)
            return NamedComponent(name, config, own.label, depends_on, NO_INTERFACE)
        chosen, folder = table.pop("interface", None), path_in_suite(path, "")
        if own.use is None:
            config = config_from_table(table, folder, "its table")
        else:
            _refuse_more(table)
            config = policy_config(own.use, folder)
        if config.kind == "ros2":
            raise SkyTwinError("A ROS 2 node cannot serve several workers. Use `skytwin fly`.")
        interface = (
            default_interface(config) if chosen is None else interface_config(chosen, folder)
        )
        depends_on = _existing(own.depends_on, path)
        return NamedComponent(name, config, own.label, depends_on, interface, checkpoint)


def _vehicle(name: str, entry: Any, path: Path) -> NamedComponent:
    with errors_under(path, f"vehicles.{name}"):
        own, table = _split(entry, "vehicle")
        if own.use is not None:
            _refuse_more(table)
        config, where = read_vehicle(table if own.use is None else own.use, path_in_suite(path, ""))
        if is_real(config.kind):
            raise SkyTwinError(
                f"{config.kind} counts as a real aircraft, which a suite never commands. "
                f"Choose from: {', '.join(simulated_kinds())}."
            )
        if flag := program_flag(config):
            raise SkyTwinError(f"A file cannot name a program to run. Use {flag}.")
        return NamedComponent(
            name, checked_vehicle(config, where), own.label, _existing(own.depends_on, path)
        )


def _with_faults(
    vehicle: NamedComponent, name: str, faults: Faults, path: Path, programs: Programs
) -> NamedComponent:
    kind, injected = vehicle.part.kind, faults.model_dump(exclude_none=True, exclude={"latency_s"})
    for fault in injected:
        if fault not in VEHICLES[kind].settings.model_fields:
            able = [k for k in simulated_kinds() if fault in VEHICLES[k].settings.model_fields]
            raise SkyTwinError(
                f"{path}: `faults.{name}.{fault}` cannot be injected into `vehicles."
                f"{vehicle.name}`, a {kind}. Vehicles that take it: {', '.join(able)}."
            )
    with errors_under(path, f"faults.{name}"):
        config = checked_vehicle(
            ComponentConfig(kind, vehicle.part.settings | injected), "its table"
        )
    if autopilot := VEHICLES[kind].autopilot:
        program = {autopilot.setting: _program(autopilot, programs, path)}
        config = checked_vehicle(
            ComponentConfig(kind, config.settings | program), f"--{autopilot.setting}"
        )
    return replace(vehicle, part=config)


def _teleports(vehicle: NamedComponent) -> bool:
    return vehicle.part.kind == "kinematic"


def _latency_of(vehicle: NamedComponent, file: SuiteFile, faults: str, path: Path) -> Latency:
    """Return a variant's latency. The suite's own does not apply to a vehicle that teleports."""
    injected = file.faults.get(faults, Faults()).latency_s
    if not _teleports(vehicle):
        return file.latency_s if injected is None else injected
    if injected not in (None, 0, "measured"):
        raise SkyTwinError(
            f"{path}: `faults.{faults}.latency_s` cannot be injected into `vehicles."
            f"{vehicle.name}`, a kinematic, which teleports. Use a quadrotor."
        )
    return "measured"


def _program(autopilot: SimulatedAutopilot, programs: Programs, path: Path) -> str:
    if not (program := autopilot.path(programs.get(autopilot.setting))):
        raise SkyTwinError(
            f"{path}: each of its flights starts {autopilot.name}. Give --{autopilot.setting}, or "
            f"{autopilot.variable}."
        )
    found = expanded(program)
    return str(found.absolute()) if os.path.lexists(found) else program


def _split(entry: Any, what: str) -> tuple[ComponentKeys, dict[str, Any]]:
    """Split an entry into the suite's own keys and the component's settings."""
    if not isinstance(entry, str | dict):
        raise SkyTwinError(f"Give what --{what} takes, in quotes, or a table of settings.")
    table = {"use": entry} if isinstance(entry, str) else dict(entry)
    own = {key: table.pop(key) for key in ComponentKeys.model_fields if key in table}
    return validated(ComponentKeys, own, "its table"), table


def _refuse_more(table: Mapping[str, Any]) -> None:
    if table:
        raise SkyTwinError(
            f"`{next(iter(table))}` cannot stand beside `use`. Only label, depends_on and a "
            "policy's interface can. For other settings, give `kind` in place of `use`."
        )


def _existing(names: list[str], path: Path) -> tuple[Path, ...]:
    paths = tuple(path_in_suite(path, name) for name in names)
    if missing := next((path for path in paths if not path.exists()), None):
        raise SkyTwinError(f"`depends_on` names {missing}, which does not exist.")
    return paths
