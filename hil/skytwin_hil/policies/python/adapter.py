"""A user's class, object or function as a policy. It is shown its observations and nothing else."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.policies.base import Answer, FlightAccess, Policy
from skytwin_hil.policies.expert import Expert
from skytwin_hil.policies.python.loading import explained
from skytwin_hil.policies.seeding import LOADING_SEED, seeded

METHODS = {"huge-bench": "infer", "native": "act", "aerialdojo": "forward"}
"""What each interface calls."""


class UserPolicy:
    """Adapts a user's object to `Policy`.

    There is no warm-up, since an extra call would change a policy that keeps state.
    """

    def __init__(self, user_object: Any, decide: Callable[[Any], Any], owned: bool) -> None:
        self._object, self._decide, self._owned = user_object, decide, owned

    @property
    def owned_object(self) -> Any:
        """The object, if SkyTwin made it from the user's class. Otherwise None."""
        return self._object if self._owned else None

    def start(self, observation: Any, flight: FlightAccess) -> None:
        reset(self._object, observation)

    def act(self, observation: Any) -> Answer:
        action = self._decide(observation)
        return action if isinstance(action, Answer) else Answer(action, reply_of(self._object))

    def close(self) -> None:
        if self._owned and hasattr(self._object, "close"):
            self._object.close()


def adapt(
    user_object: Any, interface_kind: str, arguments: Mapping[str, Any] | None = None
) -> Policy:
    """Return a user's class, object or function as a `Policy` for this interface."""
    if isinstance(user_object, Expert):
        return user_object
    instance = instantiate(user_object, arguments or {})
    if is_plain_torch_module(type(instance)):
        from skytwin_hil.policies.torch.policy import TorchPolicy

        return TorchPolicy(instance, interface_kind)
    method = METHODS.get(interface_kind, "act")
    decide = getattr(instance, method, instance)
    if not callable(decide):
        suits = suited_interface(instance)
        remedy = f"Use --interface {suits}." if suits else "Add one, or give a function."
        raise SkyTwinError(
            f"{_name(user_object)} has no method `{method}(observation)`, which the "
            f"{interface_kind} interface calls. {remedy}"
        )
    return UserPolicy(instance, decide, owned=instance is not user_object)


def instantiate(user_object: Any, arguments: Mapping[str, Any]) -> Any:
    """Call a class, or a function that takes no observation, to get the policy itself."""
    is_function = inspect.isroutine(user_object)
    if inspect.isclass(user_object) or (is_function and not _needs_more(user_object, arguments)):
        with seeded(LOADING_SEED), explained(f"{_name(user_object)} cannot be made"):
            return user_object(**arguments)
    if arguments and not is_function:
        raise SkyTwinError(
            f"This {_name(user_object)} is already made, so it takes no `arguments`. "
            "Name its class, or remove them."
        )
    return partial(user_object, **arguments) if arguments else user_object


def reset(instance: Any, observation: Any) -> None:
    """Call the object's `reset`, if it has one.

    AerialDojo's takes the first observation, and openpi's takes nothing.
    """
    method = getattr(instance, "reset", None)
    if not callable(method):
        return
    try:
        inspect.signature(method).bind(observation)
    except TypeError:
        method()
    else:
        method(observation)


def reply_of(instance: Any) -> str | None:
    """Return the model's raw text, from the attribute in which AerialDojo's policy keeps it."""
    reply = getattr(instance, "last_raw_response", None)
    return reply if isinstance(reply, str) and reply else None


def suited_interface(user_object: Any) -> str | None:
    """Return the interface that the object was written for, if its methods tell."""
    if is_plain_torch_module(user_object if inspect.isclass(user_object) else type(user_object)):
        return None
    if "NavigationPolicy" in _ancestors(user_object):
        return "aerialdojo"
    return next((kind for kind, method in METHODS.items() if hasattr(user_object, method)), None)


def is_plain_torch_module(cls: type) -> bool:
    """Return whether the class takes tensors, unlike a policy that only inherits from Module."""
    is_module = any(base.__module__ == "torch.nn.modules.module" for base in cls.__mro__)
    is_policy = (
        "NavigationPolicy" in _ancestors(cls) or hasattr(cls, "infer") or hasattr(cls, "act")
    )
    return is_module and not is_policy


def _ancestors(user_object: Any) -> set[str]:
    cls = user_object if inspect.isclass(user_object) else type(user_object)
    return {base.__name__ for base in cls.__mro__}


def _needs_more(function: Callable[..., Any], arguments: Mapping[str, Any]) -> bool:
    return any(
        parameter.default is parameter.empty
        and parameter.kind is not parameter.VAR_KEYWORD
        and name not in arguments
        for name, parameter in inspect.signature(function).parameters.items()
    )


def _name(user_object: Any) -> str:
    return f"`{getattr(user_object, '__name__', type(user_object).__name__)}`"
