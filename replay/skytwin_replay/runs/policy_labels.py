"""Short names for the policies that flew a run's episodes outside any suite."""

import re
from collections.abc import Iterable

from skytwin_replay.analysis.result_table import Traits


def policy_labels(results: Iterable[Traits]) -> dict[str | None, str]:
    """Return a label for each `Result.policy`, or nothing unless there are several.

    A label is as much of the end of the policy's path or address as tells it from the others. It
    has no separator, since an export names a folder after it.
    """
    policies = sorted({result.policy for result in results if result.policy and not result.variant})
    if len(policies) < 2:
        return {}
    parts = [re.findall(r"[^/\\]*[^/\\.][^/\\]*", policy) or ["policy"] for policy in policies]
    labels: dict[str | None, str] = {}
    for number, (policy, own) in enumerate(zip(policies, parts, strict=True), start=1):
        ends = (own[-n:] for n in range(1, len(own) + 1))
        unique = (end for end in ends if sum(other[-len(end) :] == end for other in parts) == 1)
        label = "-".join(next(unique, own))
        labels[policy] = f"{label}-{number}" if label in labels.values() else label
    return labels
