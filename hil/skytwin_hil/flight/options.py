"""Reading a user's choice of interface or vehicle into a checked `ComponentConfig`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from skytwin_core.files.access import expanded, read_toml
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.registry import Registry
from skytwin_hil.interfaces import INTERFACES, flown_through, interface_settings
from skytwin_hil.policies import default_interface
from skytwin_hil.policies.python.adapter import suited_interface
from skytwin_hil.policies.python.loading import load_object
from skytwin_hil.vehicles import VEHICLES, settings_of
from skytwin_replay.episode.config import ComponentConfig
from skytwin_replay.episode.episode import Episode

Choice = str | Path | Mapping[str, Any]
"""A name, a TOML file that has a `kind` and that kind's settings, or such a file's table."""

_FLAGS = {
    "connect": "--connect URL",
    "placement": "--placement site|virtual",
    "parameters": "--params",
    "relay": "--qgc",
}


def interface_config(choice: Choice, folder: Path = Path()) -> ComponentConfig:
    """Return the checked config of an interface. A relative path starts at `folder`."""
    config, where = _read_config(choice, INTERFACES, folder)
    interface_settings(config, where)
    return config


def vehicle_config(choice: Choice, **flags: Any) -> ComponentConfig:
    """Return the checked config of a vehicle. A flag that is not None overrides its setting."""
    config, where = read_vehicle(choice)
    if (flag := program_flag(config)) and not isinstance(choice, Mapping):
        raise SkyTwinError(f"{where}: a file cannot name a program to run. Use {flag}.")
    settings = config.settings | {name: value for name, value in flags.items() if value is not None}
    _check_flags(config.kind, VEHICLES[config.kind].settings.model_fields, settings, flags)
    return checked_vehicle(ComponentConfig(config.kind, settings), where)


def program_flag(config: ComponentConfig) -> str | None:
    """Return the flag, such as --px4, whose program these settings name; or None."""
    autopilot = VEHICLES[config.kind].autopilot
    return f"--{autopilot.setting}" if autopilot and autopilot.setting in config.settings else None


def read_vehicle(choice: Choice, folder: Path = Path()) -> tuple[ComponentConfig, str]:
    """Return a vehicle's config, not yet checked, and the name to give it in errors."""
    return _read_config(choice, VEHICLES, folder)


def checked_vehicle(config: ComponentConfig, where: str) -> ComponentConfig:
    """Check a vehicle's settings, and return them in the form that an episode stores."""
    if stored := VEHICLES[config.kind].stored:
        with VEHICLES.blaming(config.kind):
            return ComponentConfig(config.kind, stored(config.settings, where))
    settings_of(config, where)
    return config


def _check_flags(
    kind: str, fields: Mapping[str, FieldInfo], settings: dict[str, Any], flags: dict[str, Any]
) -> None:
    for name in flags:
        flag = _FLAGS.get(name, f"--{name}")
        if flags[name] is not None and name not in fields and name != "pacing":
            raise SkyTwinError(f"{flag.split()[0]} is not for the {kind} vehicle. Leave it out.")
        if name in fields and fields[name].is_required() and name not in settings:
            raise SkyTwinError(f"The {kind} vehicle needs {flag}. It has no default.")


def branch_interface(parent: Episode, policy: ComponentConfig) -> ComponentConfig:
    """Return the parent's interface, unless the policy was written for another one."""
    theirs = flown_through(parent)
    if "interface" not in policy.settings and _takes_any_interface(policy):
        return theirs
    own = default_interface(policy)
    return theirs if own == ComponentConfig(theirs.kind) else own


def _read_config(choice: Choice, kinds: Registry[Any], folder: Path) -> tuple[ComponentConfig, str]:
    what, names = kinds.noun, ", ".join(kinds.names())
    where = f"The {what}"
    if isinstance(choice, Mapping):
        table = dict(choice)
    elif str(choice).lower().endswith(".toml"):
        path = folder / expanded(choice)
        table, where, folder = read_toml(path, f"{what}'s settings"), str(path), path.parent
    elif str(choice) in kinds:
        table = {"kind": choice}
    else:
        raise SkyTwinError(
            f"There is no {what} `{choice}`. Choose from: {names}; or give a TOML file."
        )
    kind = table.pop("kind", None)
    if not isinstance(kind, str) or kind not in kinds:
        raise SkyTwinError(f"{where}: `kind` must be one of: {names}.")
    settings = {key: _located(key, value, folder) for key, value in table.items()}
    return ComponentConfig(
        kind, to_jsonable_python(settings, fallback=lambda array: array.tolist())
    ), where


def _located(key: str, value: Any, folder: Path) -> Any:
    """Return the value, with any file name made absolute from the settings file's folder."""
    if isinstance(value, str) and (key == "parameters" or value.lower().endswith(".toml")):
        return str((folder / expanded(value)).absolute())
    return value


def _takes_any_interface(policy: ComponentConfig) -> bool:
    if policy.kind == "python":
        return suited_interface(load_object(policy.settings["object"])) is None
    return policy.kind in ("expert", "torch")
