"""Several PX4s can run on one machine, each on the ports of its instance number."""

import fcntl
import socket
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.vehicles.errors import BusyError
from skytwin_hil.vehicles.mavlink.transport import LOOPBACK, UdpPort

INSTANCES = (*range(1, 10), 0)
"""The numbers to try. Above 9 they share a port. 0 is last, as people start it by hand."""

_SIMULATOR, _OFFBOARD, _PX4_OFFBOARD = 4560, 14540, 14580


@dataclass(frozen=True)
class Instance:
    number: int
    listener: socket.socket
    """The socket on which PX4 connects to the simulator."""
    offboard: UdpPort

    @property
    def url(self) -> str:
        return f"udp://{LOOPBACK}:{_OFFBOARD + self.number}"


def claim(wanted: int | None, will_launch: bool, stack: ExitStack) -> Instance:
    """Reserve the wanted instance, or any free one, until the stack is closed."""
    if wanted is None:
        return claim_first(INSTANCES, will_launch, stack)
    try:
        return claim_first((wanted,), will_launch, stack)
    except BusyError as error:
        raise SkyTwinError(str(error)) from None


def claim_first(
    numbers: Sequence[int], will_launch: bool, stack: ExitStack, link: int = _OFFBOARD
) -> Instance:
    """Reserve the first free one of these instances. `link` is our UDP port on instance 0."""
    busy = ""
    for number in numbers:
        with ExitStack() as trial:
            try:
                instance = _claimed(number, will_launch, trial, link)
            except SkyTwinError as error:
                busy = str(error)
                continue
            stack.enter_context(trial.pop_all())
            return instance
    which = "All ten PX4 instances are" if len(numbers) > 1 else f"PX4 instance {numbers[0]} is"
    raise BusyError(f"{which} busy: {busy}. Stop the other PX4, simulator or mavros.")


def _claimed(number: int, will_launch: bool, stack: ExitStack, link: int) -> Instance:
    what = f"TCP port {_SIMULATOR + number}"
    try:
        listener = stack.enter_context(socket.create_server((LOOPBACK, _SIMULATOR + number)))
        what = f"UDP port {link + number}"
        offboard = UdpPort((LOOPBACK, link + number), listens=True)
        stack.callback(offboard.close)
        if will_launch:
            what = f"UDP port {_PX4_OFFBOARD + number}"
            UdpPort((LOOPBACK, _PX4_OFFBOARD + number), listens=True).close()
            what = "its lock file"
            _lock(number, stack)
    except OSError as error:
        raise SkyTwinError(f"{what} is in use") from error
    return Instance(number, listener, offboard)


def _lock(number: int, stack: ExitStack) -> None:
    """Take the instance's lock file, and check PX4's own.

    A PX4 that still waits for its simulator, or is in another network, holds no port here.
    """
    ours = Path(tempfile.gettempdir(), f"skytwin-px4-{number}.lock")
    fcntl.flock(stack.enter_context(ours.open("a")), fcntl.LOCK_EX | fcntl.LOCK_NB)
    theirs = Path(f"/tmp/px4_lock-{number}")
    if theirs.exists():
        with theirs.open() as file:
            fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
