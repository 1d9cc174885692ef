"""Running the `skytwin` command as a user does."""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager

from typer.testing import CliRunner

from skytwin.cli.main import app


def skytwin(*arguments, **options):
    command = [sys.executable, "-m", "skytwin", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


def invoke(*arguments):
    """Run the command in this process, which saves starting Python."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@contextmanager
def serving(*arguments, env=None):
    """Start a command that serves the viewer, and yield its address and its process."""
    command = [sys.executable, "-m", "skytwin", *map(str, arguments), "--port", "0"]
    environment = os.environ | {"BROWSER": "true"} | (env or {})
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            line = next(line for line in process.stdout if "viewer is at" in line)
            yield re.search(r"http://\S+", line)[0], process
        finally:
            process.send_signal(signal.SIGINT)
            try:
                process.wait(30)
            finally:
                process.kill()
