"""Flying one policy through a series of planned flights."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.flight.flight import Flight
from skytwin_hil.flight.resolve import Plan
from skytwin_hil.flight.runner import drive, release
from skytwin_hil.policies import make_policy
from skytwin_hil.policies.base import Policy, Resetting
from skytwin_replay.readers.base import Skipped


def fly_series(plans: Iterable[Plan | Skipped], out: Path) -> Iterator[Flight | Skipped]:
    """Each flight once it has ended. Ctrl-C ends the one under way, which is then the last.

    A policy that asks for a reset flies the same plan again, into another file.
    """
    policy: Policy | None = None
    remaining = iter(plans)
    try:
        plan = next(remaining, None)
        while plan is not None:
            flight = _prepared(plan, out)
            if isinstance(flight, Skipped):
                yield flight
                plan = next(remaining, None)
                continue
            try:
                with flight:
                    policy = policy or make_policy(flight.spec.policy, flight.spec.interface.kind)
                    drive(flight, policy)
            except KeyboardInterrupt:
                yield from [flight] if flight.has_file else []
                raise
            if flight.ending in ("policy_stall", "server_error"):
                # It may still be busy with that answer, so the next flight gets a new one.
                release(policy)
                policy = None
            yield flight
            if not (isinstance(policy, Resetting) and policy.asks_for_another()):
                plan = next(remaining, None)
    finally:
        if policy:
            release(policy)


def _prepared(plan: Plan | Skipped, out: Path) -> Flight | Skipped:
    if isinstance(plan, Skipped):
        return plan
    try:
        return plan.flight(out)
    except SkyTwinError as error:
        return Skipped(Path(plan.spec.task), str(error))
