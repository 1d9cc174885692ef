"""A network of a test's own, with only loopback, where the machine allows that.

Real PX4 listens on every interface and obeys anyone, and DDS looks for peers by itself.
"""

import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

ROOT = Path(__file__).parents[2]

# It holds the namespaces open until its input closes. Fast DDS also talks through /dev/shm.
_HOLDER = """
import fcntl, socket, struct, subprocess, sys
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
if "--mount" in sys.argv:
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/dev/shm"], check=True)
print("ready", flush=True)
sys.stdin.read()
"""
_CALLER = """
import pickle, sys
from pathlib import Path
function, arguments, options = pickle.loads(Path(sys.argv[1]).read_bytes())
Path(sys.argv[2]).write_bytes(pickle.dumps(function(*arguments, **options)))
"""


def own_network(stack, folder):
    """The words that run a command in it, from that folder; none if the machine allows none."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    for spaces in (["--net", "--mount"], ["--net"]) if shutil.which("unshare") else ():
        command = ["unshare", "--map-root-user", *spaces, sys.executable, "-Sc", _HOLDER, *spaces]
        holder = stack.enter_context(subprocess.Popen(command, **pipes))
        if holder.stdout.readline():
            as_its_root = [f"--target={holder.pid}", "--user", "--preserve-credentials"]
            return ["nsenter", *as_its_root, *spaces, f"--wd={folder}"]
    return []


def calling(file, function, arguments, options):
    """Python's arguments for making this call, and the file that will hold its pickled result.

    The function must be at the top level of a module that can be imported.
    """
    file.write_bytes(pickle.dumps((function, arguments, options)))
    result_file = file.with_suffix(".result")
    return ["-c", _CALLER, file, result_file], result_file


def isolated(function, *arguments):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        words, result_file = calling(folder / "call", function, arguments, {})
        paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        command = [*own_network(stack, Path.cwd()), sys.executable, *words]
        subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": paths})
        return pickle.loads(result_file.read_bytes())
