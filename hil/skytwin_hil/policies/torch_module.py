"""A torch module, called as `module(images, state)`."""

import inspect
import pickle
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict

from skytwin_hil.errors import PolicyError
from skytwin_hil.policies.loading import explained, load_object
from skytwin_hil.policies.objects import instantiate, reset
from skytwin_hil.policies.protocol import Answer, Privileged
from skytwin_hil.policies.torch_io import WIRINGS
from skytwin_hil.policies.warm_up import EarlyAnswer
from skytwin_scene.errors import SkyTwinError
from skytwin_scene.extras import require
from skytwin_scene.files import require_file

torch = require("torch", extra="torch")


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    file: Path
    object: str | None = None
    """The module's class, where the file holds only weights."""
    arguments: dict[str, Any] = {}
    device: str = "auto"
    allow_pickle: bool = False


def make(settings: Settings, interface_kind: str) -> "TorchPolicy":
    require_file(settings.file, "torch module")
    device = _device(settings.device)
    return TorchPolicy(_load(settings, device), interface_kind, device)


class TorchPolicy:
    def __init__(self, module: Any, interface_kind: str, device: Any = None) -> None:
        """Inputs go to the device and precision of the module's own weights."""
        if interface_kind not in WIRINGS:
            raise SkyTwinError(f"A torch module flies through one of: {', '.join(WIRINGS)}.")
        self._module, self._wiring = module, WIRINGS[interface_kind]
        weights = (w for w in (*module.parameters(), *module.buffers()) if w.is_floating_point())
        self._like = next(weights, torch.empty(0, device=device))
        self._takes_prompt = _takes_prompt(module)
        self._was_training = [part for part in module.modules() if getattr(part, "training", False)]
        self._early = EarlyAnswer()

    def start(self, observation: Any, flight: Privileged) -> None:
        # An exported program is fixed in the mode that it was exported in.
        with suppress(NotImplementedError):
            self._module.eval()
        reset(self._module, observation)
        self._early.keep(observation, self._ask(observation))

    def act(self, observation: Any) -> Answer:
        return self._early.take(observation) or self._ask(observation)

    def close(self) -> None:
        for part in self._was_training:
            part.training = True

    def _ask(self, observation: Any) -> Answer:
        images, state, prompt = self._wiring.inputs(observation)
        if len({image.shape for image in images}) != 1:
            raise PolicyError("A torch module needs one or more cameras, all of the same size.")
        pixels = torch.from_numpy(np.stack(images)).to(self._like.device).permute(0, 3, 1, 2)
        inputs = (pixels.contiguous() / 255, torch.from_numpy(np.array(state, np.float64)))
        keywords = {"prompt": prompt} if self._takes_prompt else {}
        with torch.no_grad():
            output = self._module(*(tensor[None].to(self._like) for tensor in inputs), **keywords)
        if not isinstance(output, torch.Tensor) or output.ndim < 2 or len(output) != 1:
            found = tuple(output.shape) if hasattr(output, "shape") else type(output).__name__
            raise PolicyError(f"The module should return a tensor with a batch of 1, not {found}.")
        return Answer(self._wiring.action(output[0].cpu().double().numpy(), observation))


def _takes_prompt(module: Any) -> bool:
    if schema := getattr(module.forward, "schema", None):  # TorchScript
        return any(argument.name == "prompt" for argument in schema.arguments)
    return "prompt" in inspect.signature(module.forward).parameters


def _device(name: str) -> Any:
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


def _load(settings: Settings, device: Any) -> Any:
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
    content = _unpickle(path, settings.allow_pickle, is_archive="data.pkl" in members)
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
    """People give every kind of torch file the same suffixes, so the content decides."""
    with suppress(zipfile.BadZipFile, OSError), zipfile.ZipFile(path) as archive:
        return {name.rpartition("/")[2] for name in archive.namelist()}
    return set()


def _unpickle(path: Path, allow_pickle: bool, is_archive: bool) -> Any:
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
