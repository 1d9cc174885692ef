import re
from importlib import import_module

from tests.inputs.kinds import ROOT

HOMES = {
    "skytwin_eval.refly.original": "LONGEST_HOURS",
    "skytwin_core.files.access": "MAX_TEXT_BYTES MAX_NESTING",
    "skytwin_core.files.images": "MAX_PIXELS MAX_PICTURE_BYTES",
    "skytwin_scene.mesh.load": "MAX_MESH_BYTES",
    "skytwin_scene.mesh.gltf.document": "MAX_PLACED_PARTS",
    "skytwin_scene.importers.survey.obj": "MAX_OBJ_BYTES",
    "skytwin_scene.importers.survey.parts": "MAX_POINTS",
    "skytwin_scene.importers.survey.geotiff": "MAX_RASTER_PIXELS",
    "skytwin_scene.importers.survey.sampling": "MAX_TEXTURE_PIXELS",
    "skytwin_scene.views_file": "MAX_SIDE",
    "skytwin_core.geometry.bounds": "MAX_COORDINATE_M",
    "skytwin_scene.splats.formats.decoding": "MAX_SIGMA_M MAX_UNPACKED_BYTES",
    "skytwin_scene.splats.formats.sog_files": "MAX_META_BYTES",
    "skytwin_scene.splats.formats.ply_header": "MAX_HEADER_BYTES",
    "skytwin_replay.episode.trajectory": "FARTHEST_M",
    "skytwin_replay.episode.task": "MAX_ROUTE_M",
    "skytwin_replay.readers.huge_bench.rollouts": "MAX_ROWS",
    "skytwin_replay.readers.lerobot.parquet": "MAX_FILE_ROWS MAX_READ_BYTES",
    "skytwin_replay.readers.aerialdojo.outputs": "MAX_STEPS",
    "skytwin_replay.readers.aerialdojo.run_config": "MAX_CONFIG_BYTES",
    "skytwin_replay.readers.logs.ulog": "MAX_ULOG_BYTES MAX_FIELDS MAX_LOGGED_FIELDS",
    "skytwin_replay.readers.logs.dataflash.records": "MAX_DATAFLASH_BYTES",
    "skytwin_replay.readers.logs.bag.storage.compression": "MAX_BAG_SWELLING",
    "skytwin_replay.readers.logs.tlog.reader": "MAX_TLOG_BYTES",
    "skytwin_replay.readers.logs.bag.files": "MAX_BAG_MESSAGES MAX_BAG_BYTES",
    "skytwin_replay.readers.logs.csv.reader": "MOST_AIRCRAFT",
    "skytwin_replay.readers.logs.gps.srt": "MOST_CUES",
    "skytwin_replay.readers.logs.gps.xml_tracks": "MAX_XML_BYTES",
    "skytwin_replay.readers.missions.files": "MAX_MISSION_BYTES",
    "skytwin_replay.readers.missions.waypoints": "MOST_WAYPOINTS",
    "skytwin_replay.episode.mcap.chunks": "MAX_RECORD_BYTES MAX_MESSAGES",
    "skytwin_replay.episode.mcap.reader": "MAX_SWELLING",
    "skytwin_hil.vehicles.mavlink.connection": "_MOST_READS",
    "skytwin_hil.policies.ros2.subscribers": "_MOST_WAITING",
    "skytwin_hil.vehicles.sitl.parameters": "_MOST",
    "skytwin_hil.policies.openpi.client": "MAX_REPLY_BYTES",
    "skytwin_eval.suites.suite_file": "MOST_EPISODES",
    "skytwin_eval.suites.variants": "MOST_VARIANTS",
    "skytwin_hil.flight.recorder": "MAX_TEXT_CHARACTERS",
    "skytwin_eval.benchmarks.huge_bench.render_server.server": "MAX_LINE_BYTES MAX_CLIENTS",
}
UNITS = {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "km": 1000}


def test_the_table_of_limits_agrees_with_the_constants():
    page = (ROOT / "docs/reference/limits.md").read_text("utf-8")
    stated = {
        name: int(number.replace(",", "")) * UNITS.get(unit, 1)
        for number, unit, name in re.findall(r"\| ([\d,]+) (\w+) \| `(\w+)` \|", page)
    }
    assert stated == {
        name: getattr(import_module(module), name)
        for module, names in HOMES.items()
        for name in names.split()
    }
