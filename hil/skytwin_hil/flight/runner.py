"""Running a policy through its flights, however badly it behaves, and getting their results."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.flight.flight import Flight
from skytwin_hil.flight.resolve import ResolvedFlight
from skytwin_hil.policies import make_policy
from skytwin_hil.policies.base import Answer, Policy, ResettingPolicy, ServerPolicy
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
from skytwin_replay.analysis.metrics.built_in import OF_RUN_OUT
from skytwin_replay.analysis.result import Result
from skytwin_replay.episode.config import ComponentConfig
from skytwin_replay.episode.episode import NOMINAL_STEP_S
from skytwin_replay.episode.mcap.reader import read_recording
from skytwin_replay.episode.scene_resolver import SceneResolver
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.readers.base import LoadOptions, Skipped
from skytwin_replay.runs.gates.definition import Gate
from skytwin_replay.runs.run import analyse_episode

log = logging.getLogger("skytwin")

_T = TypeVar("_T")
_CLOSE_TIMEOUT_S = 5.0
_UNFLOWN = ("never_armed", "timed_out")


class PolicyRunner:
    """The life cycle of a policy: load it, seed it, warm it up, fly it and close it.

    The policy stays loaded from one flight to the next, for as long as it can be used.
    """

    def __init__(self) -> None:
        self._policy: Policy | None = None
        self._loaded_for: tuple[ComponentConfig, str] | None = None

    def fly(
        self, flight: Flight, load: Callable[[ComponentConfig, str], Policy] = make_policy
    ) -> PolicyError | None:
        """Fly the flight's policy to the end, close the flight, and return the policy's error.

        If that policy is not loaded, `load` makes it from its config and the interface's kind.
        """
        with flight:
            wanted = flight.spec.policy, flight.spec.interface.kind
            if self._policy is None or self._loaded_for != wanted:
                self.close()
                self._policy, self._loaded_for = load(*wanted), wanted
            error = run_episode(flight, self._policy)
        if isinstance(error, PolicyStallError | ServerError) or flight.ending == "policy_stall":
            self.close()  # It may still be busy with that answer, or hold a dead connection.
        return error

    def wants_reset(self) -> bool:
        """Return whether the policy asks to fly the task that has just ended again."""
        return isinstance(self._policy, ResettingPolicy) and self._policy.wants_reset()

    def close(self) -> None:
        policy, self._policy = self._policy, None
        if policy is not None:
            close_policy(policy)


def close_policy(policy: Policy) -> None:
    """Close a policy. Its work is over, so a failure here is only a warning."""
    try:
        with PolicyThread() as thread, _as_policy_error():
            thread.call(policy.close, _CLOSE_TIMEOUT_S, "close")
    except PolicyError as error:
        log.warning("%s", error)


def call_policy(
    policy: Policy, thread: PolicyThread, method: Callable[[], _T], limit_s: float, what: str
) -> _T:
    """Call one of a policy's methods with a deadline. Any failure of its own is a PolicyError."""
    with _as_policy_error(), _blaming_a_silent_server(policy, thread, limit_s):
        return thread.call(method, limit_s, what)


def fly_series(series: Iterable[ResolvedFlight | Skipped], out: Path) -> Iterator[Flight | Skipped]:
    """Fly each flight, and yield it once it has ended. Ctrl-C ends the flight and the series.

    A policy that asks for a reset flies the same task again, into another file.
    """
    with closing(PolicyRunner()) as runner:
        for resolved in series:
            if isinstance(resolved, Skipped):
                yield resolved
            else:
                yield from _fly_with_resets(runner, resolved, out)


def run_episode(flight: Flight, policy: Policy) -> PolicyError | None:
    """Fly a loaded policy to the end of the flight, and return the policy's error, if any.

    This closes the flight, but not the policy, which may fly again.
    """
    if flight.is_dry_run:
        with flight:
            _dry_run(flight)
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
                observation = flight.step(answer.action, answer.reply, answer.latency_s or 0.0)
        except PolicyError as error:
            never_reached = isinstance(error, UnreachableError) and flight.step_count == first_step
            if never_reached and not flight.is_real:
                flight.discard()  # No policy has had its say, so none is to blame.
                raise SkyTwinError(str(error)) from None
            flight.abort(error.ending, str(error), error.reply)
            return error
    return None


def rules_of(flight: Flight) -> ScoringConfig:
    """Return the rules that a flight is judged by."""
    return flight.spec.rules or ScoringConfig(body_radius_m=flight.spec.body_radius_m)


def result_of(flight: Flight) -> Result:
    """Score a flight that has ended, from its file, exactly as `score` would."""
    assert flight.path is not None, "only a recorded flight can be scored"
    replay = analyse_episode(
        read_recording(flight.path), LoadOptions(SceneResolver(flight.scene)), rules_of(flight)
    )
    return Result.of(replay.episode, flight.path.stem, replay.analysis)


def was_aborted(result: Result, gates: Iterable[Gate] = ()) -> bool:
    """Return whether the flight was cut short. A bad flight or a collision is not aborted.

    Nor is a failsafe, if one of the gates says what is expected after it.
    """
    if result.sim and (
        result.sim.exit_status or (result.diagnosis and result.diagnosis.cause in _UNFLOWN)
    ):
        return True
    if result.ending in ("link_lost", "safety_stop") and any(g.metric in OF_RUN_OUT for g in gates):
        return False
    return result.ending not in ("stop", "budget", "contact")


def _fly_with_resets(
    runner: PolicyRunner, resolved: ResolvedFlight, out: Path
) -> Iterator[Flight | Skipped]:
    while True:
        try:
            flight = resolved.flight(out)
        except SkyTwinError as error:
            yield Skipped(Path(resolved.spec.task), str(error))
            return
        try:
            runner.fly(flight)
        except KeyboardInterrupt:
            yield from [flight] if flight.has_file else []
            raise
        yield flight
        if not runner.wants_reset():
            return


def _dry_run(flight: Flight) -> None:
    """Follow a real aircraft in the twin, commanding nothing, until Ctrl-C or a lost link.

    Ctrl-C is the normal ending. A gap in the telemetry is only recorded.
    """
    flight.reset()
    try:
        while flight.ending is None:
            due_s = time.monotonic() + NOMINAL_STEP_S
            flight.poll()
            flight.observe()
            time.sleep(max(due_s - time.monotonic(), 0))
    except KeyboardInterrupt:
        flight.abort("stop", "The dry run was ended.")


def _ask(flight: Flight, policy: Policy, observation: Any, thread: PolicyThread) -> Answer:
    def poll() -> None:
        flight.poll()
        if flight.ending:
            raise PolicyError("The flight ended before the policy answered.")

    def timed() -> Answer:
        began_s = flight.policy_clock.now_s()
        answer = policy.act(observation)
        took_s = flight.policy_clock.now_s() - began_s
        return replace(answer, latency_s=took_s) if answer.latency_s is None else answer

    limit_s = flight.spec.policy_timeout_s
    with _as_policy_error(), _blaming_a_silent_server(policy, thread, limit_s):
        return thread.call(timed, limit_s, "answer", poll)


def _warm_up(flight: Flight, policy: Policy, observation: Any, thread: PolicyThread) -> None:
    """Start the policy's episode, under the warm-up deadline.

    If the policy refuses the task, as the expert does one with no route, the set-up is at fault,
    and no episode is kept.
    """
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
        if isinstance(policy, ServerPolicy):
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
