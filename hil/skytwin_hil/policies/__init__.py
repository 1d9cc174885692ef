"""The policies. A new kind is one file here, and one line in `POLICIES`."""

from collections.abc import Callable
from typing import Any

from skytwin_hil.policies.expert import Expert
from skytwin_hil.policies.protocol import Policy

POLICIES: dict[str, Callable[[dict[str, Any], str], Policy]] = {
    "expert": lambda settings, interface: Expert(),
}
"""Each is made from its settings and the kind of interface that it will be flown through."""
