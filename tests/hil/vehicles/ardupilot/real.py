"""Flights with the real ArduCopter that SKYTWIN_ARDUPILOT names. Each is for `isolated`."""

import math
from dataclasses import replace
from pathlib import Path

from pymavlink import mavutil

from tests.hil.vehicles.aircraft import following, on_earth
from tests.hil.vehicles.faults.cases import diagnosed
from tests.support.scenes.yard import write_yard


def in_the_yard(settings, task, folder):
    yard = on_earth(write_yard(folder / "yard"))
    episode, diagnosis = diagnosed({"kind": "ardupilot"} | settings, yard, task, folder)
    return replace(episode, frames=()), diagnosis


def open_sockets(task, folder):
    """The kind and address of each socket in flight that is on every interface, as Linux says."""
    policy, found = following(task), set()
    act = policy.act

    def look_and_act(observation):
        for kind in ("tcp", "udp"):
            rows = Path("/proc/net", kind).read_text().splitlines()[1:]
            found.update((kind, row.split()[1]) for row in rows if " 00000000:" in row[:16])
        return act(observation)

    policy.act = look_and_act
    diagnosed({"kind": "ardupilot"}, write_yard(folder / "yard"), task, folder, policy)
    return found


def compass_turn_deg(log_path):
    """How much further clockwise a level compass errs at a log's end than at its start."""
    log, errors_deg = mavutil.mavlink_connection(str(log_path)), []
    while log.recv_match(type=["MAG", "SIM"]):
        if (field := log.messages.get("MAG")) and (truth := log.messages.get("SIM")):
            errors_deg.append(math.degrees(math.atan2(-field.MagY, field.MagX)) - truth.Yaw)
    return math.remainder(errors_deg[-1] - errors_deg[0], 360)
