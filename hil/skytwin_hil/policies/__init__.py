"""The policies. A new kind is one file here, and one line in `kinds.KINDS`."""

from skytwin_hil.policies.kinds import default_interface, describe, make_policy, with_usual_pacing
from skytwin_hil.policies.objects import adapt
from skytwin_hil.policies.parsing import policy_part

__all__ = [
    "adapt",
    "default_interface",
    "describe",
    "make_policy",
    "policy_part",
    "with_usual_pacing",
]
