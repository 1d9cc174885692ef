"""How many cores this process may keep busy."""

import os


def usable_cores() -> int:
    """A suite's workers share a machine out through SKYTWIN_THREADS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    share = os.environ.get("SKYTWIN_THREADS", "").strip()
    return min(cores or 1, int(share)) if share.isdecimal() and int(share) else cores or 1
