"""Calling a function in a network of its own, with only loopback, where the machine allows that.

Real PX4 listens on every interface, and obeys anyone.
"""

import fcntl
import os
import pickle
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

_UNSHARE = ["unshare", "--map-root-user", "--net"]
_SET_FLAGS, _UP = 0x8914, 1


def isolated(function, *arguments):
    """The function must be at the top level of a module that can be imported."""
    allowed = shutil.which("unshare") and subprocess.run([*_UNSHARE, "true"]).returncode == 0
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "call")
        file.write_bytes(pickle.dumps((function, arguments, bool(allowed))))
        command = [*_UNSHARE * bool(allowed), sys.executable, "-m", "tests.isolation", file]
        root = Path(__file__).parent.parent
        paths = os.pathsep.join(filter(None, [str(root), os.environ.get("PYTHONPATH")]))
        subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": paths})
        return pickle.loads(file.read_bytes())


if __name__ == "__main__":
    function, arguments, is_isolated = pickle.loads(Path(sys.argv[1]).read_bytes())
    if is_isolated:
        fcntl.ioctl(socket.socket(), _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    Path(sys.argv[1]).write_bytes(pickle.dumps(function(*arguments)))
