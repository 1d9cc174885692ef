"""Keeping an autopilot's UDP sockets to the loopback interface.

PX4 binds to every interface, obeys anyone, and has no option for either. Linux lets a parent take
a copy of its child's socket, and what is set on that copy holds for the child too.
"""

import ctypes
import os
import socket
from contextlib import ExitStack, suppress
from pathlib import Path

_PIDFD_OPEN, _PIDFD_GETFD = 434, 438
"""These system calls have the same numbers on x86-64 and ARM."""
_ANY_ADDRESS, _LOOPBACK_DEVICE = "00000000:", b"lo"


def keep_to_loopback(pid: int) -> None:
    """Make a child's UDP sockets deaf to other computers. Raise OSError if the system refuses."""
    for number in _wildcard_sockets(pid):
        with ExitStack() as stack:
            process = _system_call(_PIDFD_OPEN, pid, 0)
            stack.callback(os.close, process)
            copy = stack.enter_context(
                socket.socket(fileno=_system_call(_PIDFD_GETFD, process, number, 0))
            )
            option = socket.SOL_SOCKET, socket.SO_BINDTODEVICE
            if not copy.getsockopt(*option, 16):  # Only root may set it a second time.
                copy.setsockopt(*option, _LOOPBACK_DEVICE)


def _wildcard_sockets(pid: int) -> list[int]:
    """Return a process's descriptors of UDP sockets on every interface. Only Linux lists them."""
    folder, numbers = Path(f"/proc/{pid}"), []
    with suppress(FileNotFoundError, ProcessLookupError):
        rows = [line.split() for line in (folder / "net/udp").read_text().splitlines()]
        names = {f"socket:[{row[9]}]" for row in rows if row[1].startswith(_ANY_ADDRESS)}
        for descriptor in (folder / "fd").iterdir():
            with suppress(FileNotFoundError):
                if str(descriptor.readlink()) in names:
                    numbers.append(int(descriptor.name))
    return numbers


def _system_call(*arguments: int) -> int:
    result: int = ctypes.CDLL(None, use_errno=True).syscall(*map(ctypes.c_long, arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
