"""Reading `--policy`, or a TOML file, into a `ComponentConfig`. No policy is loaded here."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from skytwin_core.files.access import expanded, read_toml, require_file
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.interfaces import INTERFACES, interface_settings
from skytwin_hil.policies.registry import POLICIES, settings_of
from skytwin_replay.episode.config import ComponentConfig
from skytwin_replay.runs.addresses import split_address

_TORCH_SUFFIXES = (".pt", ".pth", ".pt2", ".ts", ".jit")
_RECORDED_SUFFIXES = (".mcap", ".npz")
_PATHS = ("file", "episode", "prompt_file")
_MODULE_AND_NAME = re.compile(r"[\w.]+:(?!\d)[\w.]+")
_FORMS = (
    "Give `expert`, `ros2`, FILE.py:NAME, MODULE:NAME, ws://HOST:PORT, a torch file, a recorded "
    "episode, or a TOML file of settings."
)


def policy_config(text: str, folder: Path = Path()) -> ComponentConfig:
    """Return the config of the policy that the text names. A path in it starts at `folder`."""
    text = text.strip()
    path = folder / expanded(text)
    if "://" in text:
        table = _server(text)
    elif text in ("expert", "ros2") or POLICIES.plugin_of(text):
        table = {"kind": text}
    elif _names_a_file(text) or _MODULE_AND_NAME.fullmatch(text):
        table = {"kind": "python", "object": text}
    elif path.suffix.lower() == ".toml":
        return config_from_table(read_toml(path, "policy's settings"), path.parent, path)
    elif path.suffix.lower() in _TORCH_SUFFIXES:
        require_file(path, "torch module")
        table = {"kind": "torch", "file": text}
    elif path.suffix.lower() in _RECORDED_SUFFIXES or (
        text and split_address(str(path))[0].is_dir()
    ):
        table = {"kind": "recorded", "episode": text}
    elif path.suffix.lower() == ".py":
        raise SkyTwinError(f"{text}: say which class, object or function in it, as {text}:NAME.")
    else:
        raise SkyTwinError(f"`{text}` is not a policy. {_FORMS}")
    return config_from_table(table, folder, "--policy")


def config_from_table(table: Mapping[str, Any], folder: Path, where: object) -> ComponentConfig:
    """Return the checked config of the policy that a table describes.

    Paths in the table start at `folder`, and are made absolute so that a worker finds them.
    """
    settings: dict[str, Any] = to_jsonable_python(dict(table))
    kind = settings.pop("kind", None)
    if not isinstance(kind, str) or kind not in POLICIES:
        raise SkyTwinError(f"{where}: `kind` must be one of: {', '.join(POLICIES.names())}.")
    for key in _PATHS:
        if isinstance(settings.get(key), str):
            settings[key] = _absolute(settings[key], folder)
    if _names_a_file(str(settings.get("object"))):
        file, _, name = settings["object"].rpartition(":")
        settings["object"] = f"{_absolute(file, folder)}:{name}"
    if "interface" in settings:
        settings["interface"] = _interface(settings["interface"], where)
    if kind == "expert":
        settings["privileged"] = True
    config = ComponentConfig(kind, settings)
    settings_of(config, where)
    return config


def _names_a_file(target: str) -> bool:
    # The last colon, since a drive letter has one too.
    return target.rpartition(":")[0].lower().endswith(".py")


def _server(url: str) -> dict[str, Any]:
    if not url.lower().startswith(("ws://", "wss://")):
        raise SkyTwinError(
            "--policy: only an openpi server is named by its address, which starts with ws:// or "
            'wss://. For an OpenAI-compatible endpoint, write a TOML file with kind = "openai".'
        )
    return {"kind": "openpi", "url": url}


def _absolute(path: str, folder: Path) -> str:
    return str((folder / expanded(path)).absolute())


def _interface(value: Any, where: object) -> dict[str, Any]:
    settings = dict(value) if isinstance(value, dict) else {"kind": value}
    kind = settings.pop("kind", None)
    if not isinstance(kind, str) or kind not in INTERFACES:
        names = ", ".join(INTERFACES.names())
        raise SkyTwinError(f"{where}: `interface` needs a kind, one of: {names}.")
    interface_settings(ComponentConfig(kind, settings), f"{where}, under [interface]")
    return {"kind": kind, "settings": settings}
