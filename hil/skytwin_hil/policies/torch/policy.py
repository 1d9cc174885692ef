"""A torch module, called as `module(images, state)`."""

import inspect
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.policies.base import Answer, FlightAccess
from skytwin_hil.policies.python.adapter import reset
from skytwin_hil.policies.torch.tensors import TENSOR_MAPPINGS
from skytwin_hil.policies.warm_up import EarlyAnswer
from skytwin_hil.vehicles.errors import PolicyError


class TorchPolicy:
    def __init__(self, module: Any, interface_kind: str, device: Any = None) -> None:
        """Wrap a module. Its inputs get the device and precision of its own weights."""
        import torch

        if interface_kind not in TENSOR_MAPPINGS:
            raise SkyTwinError(
                f"A torch module flies through one of: {', '.join(TENSOR_MAPPINGS)}."
            )
        self._module, self._mapping = module, TENSOR_MAPPINGS[interface_kind]
        weights = (w for w in (*module.parameters(), *module.buffers()) if w.is_floating_point())
        self._like = next(weights, torch.empty(0, device=device))
        self._takes_prompt = _takes_prompt(module)
        self._was_training = [part for part in module.modules() if getattr(part, "training", False)]
        self._early = EarlyAnswer()

    def start(self, observation: Any, flight: FlightAccess) -> None:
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
        import torch

        images, state, prompt = self._mapping.inputs(observation)
        if len({image.shape for image in images}) != 1:
            raise PolicyError("A torch module needs one or more cameras, all of the same size.")
        pixels = torch.from_numpy(np.stack(images)).to(self._like.device).permute(0, 3, 1, 2)
        inputs = (pixels.contiguous() / 255, torch.from_numpy(np.array(state, np.float64)))
        keywords = {"prompt": prompt} if self._takes_prompt else {}
        with torch.no_grad():
            output = self._module(*(tensor[None].to(self._like) for tensor in inputs), **keywords)
        output, extras = _split(output)
        if not isinstance(output, torch.Tensor) or output.ndim < 2 or len(output) != 1:
            found = tuple(output.shape) if hasattr(output, "shape") else type(output).__name__
            raise PolicyError(f"The module should return a tensor with a batch of 1, not {found}.")
        action = self._mapping.action(output[0].cpu().double().numpy(), observation)
        return Answer((action, extras) if extras else action)


def _split(output: Any) -> tuple[Any, dict[str, Any]]:
    """Return a module's actions, and what it named beside them, without the batch axis."""
    if isinstance(output, Mapping) and "actions" in output:
        output = output["actions"], {key: output[key] for key in output if key != "actions"}
    if not (isinstance(output, tuple) and len(output) == 2 and isinstance(output[1], Mapping)):
        return output, {}
    return output[0], {
        key: value[0] if getattr(value, "shape", ())[:1] == (1,) else value
        for key, value in output[1].items()
    }


def _takes_prompt(module: Any) -> bool:
    if schema := getattr(module.forward, "schema", None):  # TorchScript
        return any(argument.name == "prompt" for argument in schema.arguments)
    return "prompt" in inspect.signature(module.forward).parameters
