import re
from importlib import import_module

from tests.inputs.kinds import ROOT

HOMES = {
    "skytwin_scene.files": "MAX_TEXT_BYTES MAX_NESTING",
    "skytwin_scene.pictures": "MAX_PIXELS MAX_PICTURE_BYTES",
    "skytwin_scene.mesh_file": "MAX_MESH_BYTES",
    "skytwin_scene.views_file": "MAX_SIDE",
    "skytwin_scene.coordinates": "MAX_COORDINATE_M",
    "skytwin_scene.formats.decoding": "MAX_SIGMA_M MAX_UNPACKED_BYTES",
    "skytwin_scene.formats.sog_files": "MAX_META_BYTES",
    "skytwin_scene.ply_header": "MAX_HEADER_BYTES",
    "skytwin_replay.track": "FARTHEST_M",
    "skytwin_replay.route_limit": "MAX_ROUTE_M",
    "skytwin_replay.readers.rollouts": "MAX_ROWS",
    "skytwin_replay.readers.lerobot.parquet": "MAX_FILE_ROWS MAX_READ_BYTES",
    "skytwin_replay.readers.aerialdojo.outputs": "MAX_STEPS",
    "skytwin_replay.readers.aerialdojo.clues": "MAX_CONFIG_BYTES",
    "skytwin_replay.readers.logs.ulog": "MAX_ULOG_BYTES MAX_FIELDS MAX_LOGGED_FIELDS",
    "skytwin_replay.readers.logs.tlog": "MAX_TLOG_BYTES",
    "skytwin_replay.readers.logs.bag_files": "MAX_BAG_MESSAGES MAX_BAG_BYTES",
    "skytwin_replay.recording.chunks": "MAX_RECORD_BYTES MAX_MESSAGES",
    "skytwin_replay.recording.follower": "MAX_SWELLING",
    "skytwin_hil.px4.link": "_MOST_READS",
    "skytwin_hil.ros.simulator.commands": "_MOST_WAITING",
    "skytwin_hil.px4.parameters": "_MOST",
    "skytwin_hil.policies.openpi_client": "MAX_REPLY_BYTES",
    "skytwin_hil.suites.suite_file": "MOST_EPISODES",
    "skytwin_hil.suites.variants": "MOST_VARIANTS",
    "skytwin_hil.logbook": "MAX_TEXT_CHARACTERS",
    "skytwin_hil.render_server.server": "MAX_LINE_BYTES MAX_CLIENTS",
}
UNITS = {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "km": 1000}


def test_the_table_of_limits_agrees_with_the_constants():
    page = (ROOT / "docs" / "limits.md").read_text("utf-8")
    stated = {
        name: int(number.replace(",", "")) * UNITS.get(unit, 1)
        for number, unit, name in re.findall(r"\| ([\d,]+) (\w+) \| `(\w+)` \|", page)
    }
    assert stated == {
        name: getattr(import_module(module), name)
        for module, names in HOMES.items()
        for name in names.split()
    }
