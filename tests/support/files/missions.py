"""Missions as QGroundControl and Mission Planner save them."""

import json

from tests.support.files.text_logs import TAKEOFF, degrees


def item(command, east_m=None, north_m=None, up_m=0, frame=3, params=(0, 0, 0, 0), home=TAKEOFF):
    """Return a command, a frame and seven parameters. With no place, its coordinates are zero."""
    place = (0, 0) if east_m is None else degrees(east_m, north_m, home)
    return command, frame, [*params, *place, up_m]


def plan(items, home=TAKEOFF):
    """A list among the items becomes a survey."""
    numbers = iter(range(1, 10**6))

    def entry(each):
        if isinstance(each, list):
            transects = {"Items": [entry(inner) for inner in each]}
            kind = {"type": "ComplexItem", "complexItemType": "survey"}
            return kind | {"TransectStyleComplexItem": transects}
        fields = dict(zip(("command", "frame", "params"), each, strict=True))
        return fields | {"type": "SimpleItem", "doJumpId": next(numbers), "autoContinue": True}

    mission = {"items": [entry(each) for each in items], "plannedHomePosition": home}
    return json.dumps({"fileType": "Plan", "mission": mission, "version": 1}, indent=1)


def wpl(items, home=TAKEOFF):
    flat = [inner for each in items for inner in (each if isinstance(each, list) else [each])]
    lines = (
        "\t".join(map(str, [number, int(number == 0), frame, command, *params, 1])) + "\n"
        for number, (command, frame, params) in enumerate([(16, 0, [0, 0, 0, 0, *home]), *flat])
    )
    return "QGC WPL 110\n" + "".join(lines)


TINY_CAMERA = {"kind": "native", "cameras": [{"name": "eye", "width": 8, "height": 8}]}
"""An interface through which flights are quick."""
CORNERS_M = [(0, 0, 20), (30, 0, 20), (30, 15, 20), (0, 15, 25), (0, 0, 25)]
SURVEY = [
    item(22, up_m=20),
    item(16, 30, 0, 20),
    item(201, 500, 500, 0),
    [item(16, 30, 15, 20), item(206, frame=2), item(16, 0, 15, 25)],
    item(20, frame=2),
]
"""It flies through `CORNERS_M`. Its region of interest and its camera trigger are no waypoints."""
SAMPLES = {"survey.plan": plan(SURVEY), "survey.waypoints": wpl(SURVEY)}
