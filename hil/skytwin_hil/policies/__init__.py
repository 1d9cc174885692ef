"""The policies. A new kind is a module with a `PolicyKind`, and a line in `registry.POLICIES`."""

from skytwin_hil.policies.parsing import policy_config
from skytwin_hil.policies.python.adapter import adapt
from skytwin_hil.policies.registry import default_interface, describe, make_policy

__all__ = [
    "adapt",
    "default_interface",
    "describe",
    "make_policy",
    "policy_config",
]
