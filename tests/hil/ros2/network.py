"""Running processes in the ROS environment, over real DDS that cannot leave loopback.

The test's own process never loads rclpy. It gives `ros.call` or `ros.spawn` a function from the
top level of a module under tests/, which runs in a new process; arguments and results are pickled.
"""

import os
import pickle
import signal
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from filelock import FileLock, Timeout

from tests.hil.ros2.build import usual_folder
from tests.support.isolation import ROOT, calling, own_network

TIMEOUT_S = 120


@pytest.fixture
def ros(tmp_path_factory):
    """A network of the test's own. What was started on it is killed afterwards."""
    with ExitStack() as stack:
        yield Network(stack, tmp_path_factory.mktemp("ros"))


class Network:
    def __init__(self, stack, folder):
        self.python = usual_folder() / "bin" / "python"
        if not self.python.exists():
            pytest.skip(
                f"no ROS environment at {usual_folder()}; run: python tests/hil/ros2/build.py"
            )
        self._stack, self._folder = stack, folder
        self._enter = own_network(stack, ROOT)
        self.is_isolated = bool(self._enter)
        self._variables = {
            "ROS_DOMAIN_ID": str(_free_domain(stack)),
            "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
            "ROS_LOG_DIR": str(folder),
            "PYTHONPATH": str(ROOT),
            "PYTHONUNBUFFERED": "1",
        }

    def start(self, *arguments, env=None):
        """The environment's Python with these arguments, in the background."""
        # A ROS 2 that the developer has sourced, and its peers, are no part of the test.
        sourced = ("ROS_", "RMW_", "AMENT_", "FAST", "CYCLONE", "LD_LIBRARY_PATH")
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(sourced)}
        command = [*self._enter, self.python, *map(str, arguments)]
        process = Process(command, inherited | self._variables | (env or {}), self._new_file())
        self._stack.callback(process.kill)
        return process

    def skytwin(self, *arguments, env=None):
        return self.start("-m", "skytwin", *arguments, env=env)

    def spawn(self, function, /, *arguments, **options):
        """Call it in the background. The process's `result()` is what it returns."""
        words, result_file = calling(self._new_file(), function, arguments, options)
        process = self.start(*words)
        process.result_file = result_file
        return process

    def call(self, function, /, *arguments, **options):
        return self.spawn(function, *arguments, **options).result()

    def _new_file(self):
        with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as file:
            return Path(file.name)


class Process:
    def __init__(self, command, env, log):
        self._log, self.result_file = log, None
        with log.open("w") as file:
            self.popen = subprocess.Popen(
                command,
                env=env,
                cwd=ROOT,
                stdin=subprocess.PIPE,
                stdout=file,
                stderr=file,
                text=True,
                start_new_session=True,
                # Tests that a shell runs in the background would pass on their deafness to Ctrl-C.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )

    @property
    def output(self):
        """All that it has printed so far, errors included."""
        return self._log.read_text()

    def wait(self, timeout_s=TIMEOUT_S):
        """Its exit status."""
        try:
            return self.popen.wait(timeout_s)
        except subprocess.TimeoutExpired:
            pytest.fail(f"It still runs after {timeout_s} s:\n{self.output}")

    def wait_for(self, text, timeout_s=TIMEOUT_S):
        """Until it has printed this."""
        deadline_s = time.monotonic() + timeout_s
        while self.popen.poll() is None and time.monotonic() < deadline_s:
            if text in self.output:
                return
            time.sleep(0.02)
        assert text in self.output, self.output

    def result(self, timeout_s=TIMEOUT_S):
        assert self.wait(timeout_s) == 0, self.output
        return pickle.loads(self.result_file.read_bytes())

    def tell(self, line):
        print(line, file=self.popen.stdin, flush=True)

    def interrupt(self):
        """Ctrl-C, which a terminal sends to its children too."""
        os.killpg(self.popen.pid, signal.SIGINT)

    def kill(self):
        """With its children."""
        with suppress(ProcessLookupError):
            os.killpg(self.popen.pid, signal.SIGKILL)
        self.popen.wait()
        with suppress(BrokenPipeError):
            self.popen.stdin.close()


def _free_domain(stack):
    """One that no other test has, for where there are no namespaces."""
    for domain in range(101, 60, -1):
        lock = FileLock(Path(tempfile.gettempdir()) / f"skytwin-ros-{os.getuid()}-{domain}.lock")
        with suppress(Timeout):
            stack.enter_context(lock.acquire(blocking=False))
            return domain
    pytest.fail("Every ROS domain is taken by another test.")
