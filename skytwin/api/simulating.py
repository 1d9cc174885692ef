"""Simulating from Python, as in a test of one's own flight software: `sim`."""

import threading
import time
import traceback
from collections.abc import Sequence
from concurrent.futures import Future
from pathlib import Path

from typing_extensions import Self

from skytwin.api.messages import SIMULATING, in_python_terms
from skytwin_core.files.access import expanded
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.flight.options import Choice
from skytwin_hil.flight.runner import result_of
from skytwin_hil.sim.commanders import Caller
from skytwin_hil.sim.flight import SimFlight, commander_of, running
from skytwin_hil.sim.resolve import ResolvedSim, requested_sim
from skytwin_hil.sim.settings import sim_config
from skytwin_hil.sim.simulation import Simulation
from skytwin_hil.vehicles.errors import BusyError
from skytwin_replay.analysis.result import Result

__all__ = ["RunningSim", "sim"]

_TURN_S = 900.0
"""How long it waits for other simulations to free the autopilot's ports."""


@in_python_terms(SIMULATING)
def sim(
    scene: str | Path,
    *,
    out: str | Path,
    vehicle: Choice = "px4",
    start: Sequence[float] | None = None,
    run: str | None = None,
    mission: str | Path | None = None,
    reference: str | Path | None = None,
    speed: float = 1.0,
    timeout_s: float | None = None,
    any_port: bool = False,
    seed: int = 0,
) -> "RunningSim":
    """Start a simulation of one episode, and return it once its autopilot is ready to arm.

    Use it in a `with` block. `run` is a shell command that flies the aircraft, and `mission` a file
    to upload and fly. With neither, your own code flies it, through `address`. `start` is where it
    stands, and `reference` what it is scored against. `speed` is the multiple of real time.

    Simulations take turns at the autopilot's usual port. With `any_port` they run side by side,
    and the program must use `address` or `port`. A real aircraft is refused.
    """
    program = sim_config(
        "The simulation",
        run=run,
        mission=mission and str(expanded(mission).absolute()),
        start_m=None if start is None else list(start),
        speed=speed,
        timeout_s=timeout_s,
        any_port=any_port,
    )
    return RunningSim(requested_sim(scene, vehicle, program, reference, seed), expanded(out))


class RunningSim:
    """A simulation that runs on a thread of its own. `skytwin.sim` makes it."""

    def __init__(self, resolved: ResolvedSim, out: Path) -> None:
        self._caller, self._is_stopped = Caller(), False
        self._commander = commander_of(resolved) or self._caller
        self._ready: Future[Simulation] = Future()
        self._result: Future[Result] = Future()
        self._thread = threading.Thread(target=self._run, args=(resolved, out), daemon=True)
        self._thread.start()
        try:
            simulation = self._ready.result()
        except BaseException:
            self.close()
            raise
        self.port: int = simulation.autopilot.port
        """The UDP port on 127.0.0.1 at which a program listens."""
        self.address: str = simulation.address
        """The same as MAVSDK takes it, such as `udpin://127.0.0.1:14540`."""

    @in_python_terms(SIMULATING)
    def result(self) -> Result:
        """Return the episode's scores and diagnosis, once the aircraft has come to rest.

        It waits for `run` or `mission` to end. With neither, it says that your code has ended.
        """
        self._caller.finish()
        return self._result.result()

    def close(self) -> None:
        """Stop the simulation. An episode that has not ended is cut short, and does not pass."""
        self._is_stopped = True
        self._thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        try:
            if isinstance(error, Exception) and self._commander is self._caller:
                self._caller.finish(traceback.format_exception_only(error)[-1].strip())
                self._result.exception()
            elif error is None:
                self.result()
        finally:
            self.close()

    def _run(self, resolved: ResolvedSim, out: Path) -> None:
        try:
            self._result.set_result(result_of(self._in_turn(resolved, out)))
        except BaseException as error:
            self._result.set_exception(error)
            if not self._ready.done():
                self._ready.set_exception(error)

    def _in_turn(self, resolved: ResolvedSim, out: Path) -> SimFlight:
        end_s = time.monotonic() + _TURN_S
        while True:
            try:
                return self._flown(resolved, out)
            except BusyError as error:
                if self._is_stopped or time.monotonic() > end_s:
                    raise SkyTwinError(str(error)) from None
                time.sleep(0.5)

    def _flown(self, resolved: ResolvedSim, out: Path) -> SimFlight:
        def on_report(report: object) -> None:
            if not self._ready.done():
                self._ready.set_result(simulation)
            if self._is_stopped:
                flight.listeners.clear()
                flight.abort("interrupted", "The simulation was closed.")

        with running(resolved) as simulation:
            flight = SimFlight(resolved, simulation, resolved.path_in(out))
            flight.listeners.append(on_report)
            flight.fly(self._commander)
        return flight
