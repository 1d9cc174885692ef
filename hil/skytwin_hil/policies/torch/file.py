"""Loading a torch module from a file."""

import pickle
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import BaseModel, ConfigDict

from skytwin_core.files.access import require_file
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.optional_deps import require
from skytwin_hil.policies.base import PolicyKind
from skytwin_hil.policies.python.adapter import instantiate
from skytwin_hil.policies.python.loading import explained, load_object
from skytwin_hil.policies.torch.policy import TorchPolicy


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    file: Path
    object: str | None = None
    """The module's class, where the file holds only weights."""
    arguments: dict[str, Any] = {}
    device: str = "auto"
    allow_pickle: bool = False


def make(settings: Settings, interface_kind: str) -> TorchPolicy:
    torch = require("torch", extra="torch")
    require_file(settings.file, "torch module")
    device = _device(torch, settings.device)
    return TorchPolicy(_load(torch, settings, device), interface_kind, device)


def _device(torch: ModuleType, name: str) -> Any:
    has_cuda = torch.cuda.is_available()
    if name == "auto":
        name = "cuda" if has_cuda else "cpu"
    if name.startswith("cuda") and not has_cuda:
        raise SkyTwinError(
            f'`device` is "{name}", but torch {torch.__version__} finds no CUDA device. '
            'Use "cpu", or install a CUDA build of torch.'
        )
    with explained(f'`device` cannot be "{name}"'):
        return torch.device(name)


def _load(torch: ModuleType, settings: Settings, device: Any) -> Any:
    path = settings.file
    members = _members(path)
    failure = f"{path} does not load as a torch file"
    if "archive_format" in members or "serialized_exported_program.json" in members:
        passes = require("torch.export.passes", extra="torch")
        with explained(failure), path.open("rb") as file:
            return passes.move_to_device_pass(torch.export.load(file), device).module()
    if "constants.pkl" in members:
        with explained(failure):
            return torch.jit.load(path, map_location=device)

    # The class comes first, because a pickle looks for it by name.
    source = load_object(settings.object) if settings.object else None
    content = _unpickle(torch, path, settings.allow_pickle, is_archive="data.pkl" in members)
    if isinstance(content, torch.nn.Module):
        return content.to(device)
    if source is None or not isinstance(content, Mapping):
        raise SkyTwinError(
            f"{path}: it holds no module, at most weights. Name their class in a TOML file, with "
            'kind = "torch", file = "..." and object = "FILE.py:NAME".'
        )
    module = instantiate(source, settings.arguments)
    with explained(f"{path} does not fit {settings.object}"):
        module.load_state_dict(content.get("state_dict", content))
        return module.to(device)


def _members(path: Path) -> set[str]:
    """Return the names in a torch archive. They tell its kind, which its suffix does not."""
    with suppress(zipfile.BadZipFile, OSError), zipfile.ZipFile(path) as archive:
        return {name.rpartition("/")[2] for name in archive.namelist()}
    return set()


def _unpickle(torch: ModuleType, path: Path, allow_pickle: bool, is_archive: bool) -> Any:
    if not is_archive:
        raise SkyTwinError(f"{path}: cut off, or not a file that torch 1.6 or later has saved.")
    with explained(f"{path} does not load as a torch file"):
        try:
            return torch.load(path, map_location="cpu", weights_only=not allow_pickle)
        except pickle.UnpicklingError:
            if allow_pickle:
                raise
    raise SkyTwinError(
        f"{path}: it holds pickled Python objects, and loading those runs code. If you trust the "
        'file, name it in a TOML file with kind = "torch" and allow_pickle = true.'
    )


KIND = PolicyKind(make=make, settings=Settings)
