"""Programs, missions and commands for the tests of `sim`."""

import json
import math
import os
import shlex
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import skytwin
from tests.conftest import ROOT
from tests.support.isolation import own_network

EXAMPLES = ROOT / "examples" / "sim"
ZURICH = (47.397742, 8.545594, 488.0)
_METRES_A_DEGREE = 111_195


def example(name, *arguments):
    return shlex.join([sys.executable, str(EXAMPLES / f"{name}_route.py"), *arguments])


def write_plan(path, *items, home=ZURICH, frame=3):
    """Each item is a command, and metres east, north and up from the home."""

    def item(number, command, east_m, north_m, up_m):
        latitude = home[0] + north_m / _METRES_A_DEGREE
        longitude = home[1] + east_m / _METRES_A_DEGREE / math.cos(math.radians(home[0]))
        params = [0, 0, 0, None, latitude, longitude, up_m]
        placed = {"frame": 2, "params": [0] * 7} if command == 20 else {}
        fields = {"type": "SimpleItem", "command": command, "frame": frame, "params": params}
        return fields | {"autoContinue": True, "doJumpId": number} | placed

    listed = [item(number, *each) for number, each in enumerate(items, start=1)]
    mission = {"version": 2, "plannedHomePosition": list(home), "items": listed}
    path.write_text(json.dumps({"fileType": "Plan", "version": 1, "mission": mission}))
    return path


@contextmanager
def command_alone(folder, *arguments, **variables):
    """Start `skytwin` in a network of its own, where UDP 14540 and 14550 are nobody else's."""
    with ExitStack() as stack:
        within = own_network(stack, folder)
        words = [*within, sys.executable, "-m", "skytwin", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        environment = os.environ | {"TMPDIR": str(folder), "COLUMNS": "200"} | variables
        process = stack.enter_context(subprocess.Popen(words, env=environment, cwd=folder, **pipes))
        stack.callback(process.kill)
        yield process, within


def run_alone(folder, *arguments):
    """Return the exit status and the output."""
    with command_alone(folder, *arguments) as (process, _):
        output = process.communicate(timeout=900)[0]
        return process.returncode, output


def fly_each_time(folder, arguments, *programs):
    """Start one of the programs each time that `sim` is ready, and end `sim` after the last."""
    with command_alone(folder, *arguments) as (process, within):
        readies = (line for line in process.stdout if "is ready at" in line)
        next(readies)
        for words in programs:
            with subprocess.Popen([*within, *words]) as program:
                try:
                    next(readies)
                finally:
                    program.kill()
        process.terminate()
        assert process.wait(60) == 0


def only_result(out):
    (result,) = skytwin.score(out)
    return result
