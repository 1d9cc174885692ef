"""An autopilot's UDP sockets are kept to this computer."""

import socket
import subprocess
import sys

from skytwin_hil.vehicles.sitl.loopback import keep_to_loopback
from tests.support.isolation import isolated

LISTENER = """
import socket
link = socket.socket(type=socket.SOCK_DGRAM)
link.bind(("", 0))
print(link.getsockname()[1], flush=True)
heard = link.recv(16)
print(heard.decode(), link.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16)[:2].decode())
"""


def what_a_kept_child_says():
    with subprocess.Popen([sys.executable, "-Sc", LISTENER], stdout=subprocess.PIPE) as child:
        port = int(child.stdout.readline())
        try:
            keep_to_loopback(child.pid)
            keep_to_loopback(child.pid)
        finally:
            with socket.socket(type=socket.SOCK_DGRAM) as sender:
                sender.sendto(b"hello", ("127.0.0.1", port))
        return child.stdout.read().split()


def test_a_childs_socket_is_bound_to_loopback_and_still_hears_this_computer():
    assert isolated(what_a_kept_child_says) == [b"hello", b"lo"]
