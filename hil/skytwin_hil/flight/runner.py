"""Flying a policy to the end of its episode, however badly it behaves."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.flight.dry_run import watch
from skytwin_hil.flight.flight import Flight
from skytwin_hil.policies.base import Answer, Policy, Served
from skytwin_hil.policies.python.loading import cause_of
from skytwin_hil.policies.python.network import is_network_call, is_network_error
from skytwin_hil.policies.seeding import seeded
from skytwin_hil.policies.watchdog import PolicyThread
from skytwin_hil.vehicles.errors import (
    PolicyError,
    PolicyStallError,
    RenderError,
    ServerError,
    SilentServerError,
    UnreachableError,
)

log = logging.getLogger("skytwin")

_CLOSE_TIMEOUT_S = 5.0


def drive(flight: Flight, policy: Policy) -> PolicyError | None:
    """Closes the flight, but not the policy, which may fly again. Returns how that failed."""
    if flight.is_dry_run:
        with flight:
            watch(flight)
        return None
    with flight, seeded(flight.spec.seed), PolicyThread() as thread:
        first_step = flight.step_count
        if flight.is_real:  # A model may take minutes to load, or fail to. That is for the ground.
            _warm_up(flight, policy, flight.preview(), thread)
        observation = flight.reset()
        try:
            if not flight.is_real and flight.ending is None:
                _warm_up(flight, policy, observation, thread)
            while flight.ending is None:
                answer = _ask(flight, policy, observation, thread)
                observation = flight.step(answer.action, answer.reply)
        except PolicyError as error:
            unheard = isinstance(error, UnreachableError) and flight.step_count == first_step
            if unheard and not flight.is_real:
                flight.discard()  # No policy has had its say, so none is to blame.
                raise SkyTwinError(str(error)) from None
            flight.abort(error.ending, str(error), error.reply)
            return error
    return None


def release(policy: Policy) -> None:
    """Close a policy. Its flights are over, so a failure here is only worth a warning."""
    try:
        with PolicyThread() as thread, _as_policy_error():
            thread.call(policy.close, _CLOSE_TIMEOUT_S, "close")
    except PolicyError as error:
        log.warning("%s", error)


def _ask(flight: Flight, policy: Policy, observation: Any, thread: PolicyThread) -> Answer:
    def keep_up() -> None:
        flight.keep_up()
        if flight.ending:
            raise PolicyError("The flight ended before the policy answered.")

    limit_s = flight.spec.policy_timeout_s
    with _as_policy_error(), _blaming_a_silent_server(policy, thread, limit_s):
        return thread.call(partial(policy.act, observation), limit_s, "answer", keep_up)


def _warm_up(flight: Flight, policy: Policy, observation: Any, thread: PolicyThread) -> None:
    """A refusal, as the expert's of a task with no route, is a fault of the set-up: no episode."""
    limit_s = flight.spec.warm_up_timeout_s
    try:
        with _as_policy_error(SkyTwinError), _blaming_a_silent_server(policy, thread, limit_s):
            thread.call(partial(policy.start, observation, flight), limit_s, "warm up")
    except SkyTwinError as error:
        if not isinstance(error, PolicyError):
            flight.discard()
        raise


@contextmanager
def _blaming_a_silent_server(
    policy: Policy, thread: PolicyThread, limit_s: float
) -> Iterator[None]:
    """Turn a stall into the server's failure, if a server is what the policy waits for."""
    try:
        yield
    except PolicyStallError:
        if isinstance(policy, Served):
            raise SilentServerError(policy.host, limit_s) from None
        if is_network_call(thread.modules_in_call()):
            raise SilentServerError("an address that the policy calls", limit_s) from None
        raise


@contextmanager
def _as_policy_error(passing: type[SkyTwinError] = PolicyError) -> Iterator[None]:
    try:
        yield
    except (passing, RenderError, KeyboardInterrupt):
        raise
    except SystemExit as error:
        raise PolicyError(f"The policy called sys.exit({error.code!r}).") from error
    except BaseException as error:
        if is_network_error(error):
            raise ServerError(f"The policy's call to it raised {cause_of(error)}") from error
        raise PolicyError(f"The policy raised {cause_of(error)}") from error
