"""The stand-in's process, as `running` and a build's `bin/px4` start it."""

import argparse
import os
import signal
import sys
import time
from pathlib import Path

from tests.fakes.px4.journal import Journal
from tests.fakes.px4.links import HOST, offboard_link, offboard_port, open_link
from tests.fakes.px4.options import Options
from tests.fakes.px4.parameters import DEFAULTS
from tests.fakes.px4.roles import Board, Flying, Sitl

_ULOG_HEADER = b"ULog\x01\x12\x35\x01" + bytes(8)
_OF_ROLE = {
    "flying": {},
    "sih": {"SYS_AUTOSTART": 10040},
    "sitl": {"SYS_AUTOSTART": 10016},
    "board": {"SYS_AUTOSTART": 1001, "SYS_HITL": 1},
}


def run(role, where, options, journal, takes_orders):
    """`where` is a kind of link, or an instance. The first line printed is the client's URL."""
    options.parameters = _OF_ROLE[role] | options.parameters
    if role in ("sitl", "sih"):
        options.parameters["MAV_SYS_ID"] = int(where) + 1
    if role == "sitl":
        print(f"udp://{HOST}:{offboard_port(int(where))}", flush=True)
        Sitl(options, journal, takes_orders).run(int(where))
    link = offboard_link(int(where)) if role == "sih" else open_link(where)
    print(link.url, flush=True)
    (Board if role == "board" else Flying)(options, journal, takes_orders).run(link)


def launch_like_px4(build, arguments):
    parser = argparse.ArgumentParser(prog="stand-in autopilot")
    parser.add_argument("-d", action="store_true")
    parser.add_argument("-i", type=int, default=0)
    parser.add_argument("-w", type=Path, default=Path())
    parser.add_argument("etc", type=Path)
    given = parser.parse_args(arguments)
    if ":" in str(given.w.resolve()) or not (given.etc / "init.d-posix" / "rcS").is_file():
        sys.exit("ERROR [px4] Startup script returned with return value: 256")

    environment = {name: value for name, value in os.environ.items() if name.startswith("PX4_")}
    airframe = environment.get("PX4_SYS_AUTOSTART")
    simulates_itself = airframe == "10040" or environment.get("PX4_SIMULATOR") == "sihsim"
    if not simulates_itself and airframe != "10016":
        sys.exit(f"ERROR [init] The stand-in has no airframe {airframe}")
    options = Options.from_json((build / "options.json").read_text())
    for name in DEFAULTS:
        if value := environment.get(f"PX4_PARAM_{name}"):
            options.parameters[name] = float(value)

    if options.log_folder:
        log = given.w / options.log_folder / time.strftime("%Y-%m-%d/%H_%M_%S.ulg", time.gmtime())
        log.parent.mkdir(parents=True, exist_ok=True)
        log.write_bytes(_ULOG_HEADER)
    launch = {"instance": given.i, "folder": str(given.w.resolve()), "environment": environment}
    journal = Journal(build / "journals" / f"{time.time_ns()}.jsonl", **launch)
    run("sih" if simulates_itself else "sitl", given.i, options, journal, takes_orders=False)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    if sys.argv[1] == "build":
        launch_like_px4(Path(sys.argv[2]), sys.argv[3:])
    else:
        role, where, options, path = sys.argv[1:]
        run(role, where, Options.from_json(options), Journal(path), takes_orders=True)
