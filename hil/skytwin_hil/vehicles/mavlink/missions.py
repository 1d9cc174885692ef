"""Uploading a mission, by MAVLink's mission protocol."""

import math
from collections.abc import Sequence

from pymavlink.dialects.v20 import common as mavlink

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.vehicles.mavlink.client import MavlinkClient
from skytwin_replay.episode.mission import MissionItem
from skytwin_replay.readers.missions.mav import ON_EARTH

_TRIES, _ANSWER_S = 5, 1.0
_ANSWERS = ("MISSION_ACK", "MISSION_REQUEST_INT", "MISSION_REQUEST")
_UNSET = 2**31 - 1


def upload_mission(client: MavlinkClient, items: Sequence[MissionItem]) -> None:
    """Send the items as the autopilot asks for them. Raise if it refuses one, or falls silent."""
    assert client.ids
    latest, asked, tries = client.latest, None, 0
    while tries < _TRIES:
        for name in _ANSWERS:
            latest.pop(name, None)
        if asked is None:
            client.link.mav.mission_count_send(*client.ids, len(items))
        else:
            _send(client, asked, items[asked])
        client.until(lambda: any(name in latest for name in _ANSWERS), _ANSWER_S)
        if ack := latest.get("MISSION_ACK"):
            if ack.type != mavlink.MAV_MISSION_ACCEPTED:
                raise _refusal(ack.type, asked, items)
            if asked == len(items) - 1:
                return
        request = latest.get("MISSION_REQUEST_INT") or latest.get("MISSION_REQUEST")
        is_new = request is not None and request.seq != asked and request.seq < len(items)
        asked, tries = (request.seq, 0) if request and is_new else (asked, tries + 1)
    raise SkyTwinError("The autopilot stopped answering while the mission was uploaded.")


def _send(client: MavlinkClient, seq: int, item: MissionItem) -> None:
    scale = 1e7 if item.frame in ON_EARTH else 1
    x, y = (_whole(value * scale) for value in (item.latitude_deg, item.longitude_deg))
    head = seq, item.frame, item.command, int(seq == 0), int(item.autocontinue)
    client.link.mav.mission_item_int_send(
        *client.ids or (), *head, *item.params, x, y, item.altitude_m
    )


def _whole(value: float) -> int:
    return round(value) if math.isfinite(value) and abs(value) < _UNSET else _UNSET


def _refusal(result: int, seq: int | None, items: Sequence[MissionItem]) -> SkyTwinError:
    known = mavlink.enums["MAV_MISSION_RESULT"].get(result)
    what = f"{len(items):,} items" if seq is None else f"its command {items[seq].command}"
    return SkyTwinError(
        f"The autopilot refused the mission for {what}: {known.name if known else result}."
    )
