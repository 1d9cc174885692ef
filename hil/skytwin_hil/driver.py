"""Flying a policy to the end of its episode, however badly it behaves."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from skytwin_hil.dry_run import watch
from skytwin_hil.errors import PolicyError, PolicyStallError, UnreachableError
from skytwin_hil.flight import Flight
from skytwin_hil.policies.loading import cause_of
from skytwin_hil.policies.protocol import Answer, Policy
from skytwin_hil.policy_thread import PolicyThread
from skytwin_replay.episode import Ending
from skytwin_scene.errors import SkyTwinError

log = logging.getLogger("skytwin")

_CLOSE_TIMEOUT_S = 5.0


def drive(flight: Flight, policy: Policy) -> PolicyError | None:
    """Closes the flight, but not the policy, which may fly again. Returns how that failed."""
    if flight.is_dry_run:
        with flight:
            watch(flight)
        return None
    with flight, PolicyThread() as thread:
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
            stalled = isinstance(error, PolicyStallError)
            ending: Ending = "policy_stall" if stalled else "policy_error"
            flight.abort(ending, str(error), error.reply)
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

    with _as_policy_error():
        act = partial(policy.act, observation)
        return thread.call(act, flight.spec.policy_timeout_s, "answer", keep_up)


def _warm_up(flight: Flight, policy: Policy, observation: Any, thread: PolicyThread) -> None:
    """A refusal, as the expert's of a task with no route, is a fault of the set-up: no episode."""
    start = partial(policy.start, observation, flight)
    try:
        with _as_policy_error(passing=SkyTwinError):
            thread.call(start, flight.spec.warm_up_timeout_s, "warm up")
    except SkyTwinError as error:
        if not isinstance(error, PolicyError):
            flight.discard()
        raise


@contextmanager
def _as_policy_error(passing: type[SkyTwinError] = PolicyError) -> Iterator[None]:
    try:
        yield
    except (passing, KeyboardInterrupt):
        raise
    except SystemExit as error:
        raise PolicyError(f"The policy called sys.exit({error.code!r}).") from error
    except BaseException as error:
        raise PolicyError(f"The policy raised {cause_of(error)}") from error
