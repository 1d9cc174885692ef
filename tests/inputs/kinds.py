"""Every kind of input: a sound sample, the file in it to spoil, and how the product reads it."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from skytwin.cli.options.inputs import read_rules
from skytwin_hil.flight.options import interface_config, vehicle_config
from skytwin_hil.policies import policy_config
from skytwin_hil.vehicles.airframe import load_airframe
from skytwin_replay.readers.missions.task_file import read_task_file
from skytwin_scene.importers.options import ImportOptions
from skytwin_scene.importers.survey.files import open_survey_file
from skytwin_scene.importers.survey.reading import SurveyReading
from skytwin_scene.importers.survey.splatting import Cloud
from skytwin_scene.importers.terra.frames import read_frame
from skytwin_scene.views_file import read_views
from tests.inputs import damage, reading, runs
from tests.support import samples
from tests.support.files import (
    aerialdojo,
    bags,
    dataflash,
    lerobot,
    logs,
    missions,
    surveys,
    text_logs,
)
from tests.support.files import splats as splat_files
from tests.support.scenes.splat_samples import random_splats

ROOT = Path(__file__).parents[2]
METADATA = (
    '<?xml version="1.0" encoding="utf-8"?>\n<ModelMetadata version="1">\n<SRS>EPSG:32650</SRS>\n'
    "<SRSOrigin>779042.9,3350136.8,102.3</SRSOrigin>\n</ModelMetadata>\n"
)


@dataclass(frozen=True)
class Kind:
    write: Callable[[Path], object]
    pattern: str
    """Of the file, beneath the sample's folder."""
    read: Callable[[Path, Path], object]
    """Given the folder and the file, it returns what was understood, as comparable data."""
    spoil: Callable = damage.text


def _put(folder, contents):
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)


def _copy(name):
    return lambda folder: shutil.copytree(ROOT / name, folder, dirs_exist_ok=True)


def _huge_bench_scene(folder):
    _put(
        folder,
        {
            "terra_ply/metadata.xml": METADATA,
            "location_gen/landmark_merged.txt": "# x y z\n1.5\t2\t3\tcafé 水塔\n9\t8\t7\thut\n",
            "road_coords/lane_1.txt": "# x y z label\n0 0 0 point_000\n30.5 0 0 point_001\n",
        },
    )


def _text(name, text):
    return lambda folder: _put(folder, {name: text})


def _splats(name, make):
    return lambda folder: _put(folder, {name: make(random_splats(40, sh_degree=1))})


def _loose_sog(folder):
    _put(folder, splat_files.sog_parts(random_splats(40, sh_degree=1)))


def _survey(write, name):
    return lambda folder: write(folder / name, step_m=8.0)


def _surveyed(name):
    """As far as `scene import` reads: every point and triangle, on the map."""

    def read(folder, file):
        ortho = folder / "ortho.tif"
        survey = open_survey_file(min(folder.glob(name)), ortho if ortho.exists() else None)
        with TemporaryDirectory() as scratch:
            reading = SurveyReading(Cloud(Path(scratch)), ImportOptions(), file_count=1000)
            for block in survey.blocks():
                reading.add(survey, block)
        return reading.placement and reading.placement.crs, reading.cloud.sample.tolist()

    return read


def _streamed_sog(folder):
    surveys.write_streamed_sog(folder, random_splats(40, sh_degree=1))


def _mesh(suffix, **how):
    return lambda folder: samples.yard().export(folder / f"yard{suffix}", **how)


def _rollout(folder):
    samples.write_rollout(folder, 0, samples.veering_rows())
    samples.write_sidecar(folder / "stages", 1)


def _dojo(folder):
    row = aerialdojo.task_row(0)
    aerialdojo.write_partition(folder / "tasks", [row])
    aerialdojo.write_run(folder / "U_Mill_0_B_Test", [aerialdojo.evaluate(0, row, "FF<F.")])
    config = "output: results.jsonl\ntask_file: SemanticOGS/U_Mill_0_B_Test\nsuccess_distance: 3\n"
    _put(folder, {"U_Mill_0_B_Test/run.yaml": config})


def _dojo_recording(folder):
    recording = aerialdojo.write_recording(folder, aerialdojo.task_row(0), "F<F")
    for index in (*folder.glob("*/collected*"), *recording.parent.glob("collected*")):
        index.unlink()


def _dojo_index(folder):
    recording = aerialdojo.write_recording(folder, aerialdojo.task_row(0), "F<F")
    for other in (*folder.glob("*/collected*"), *recording.glob("trajectory_*")):
        other.unlink()


def _lerobot(version, codec=None):
    listed = {"state_offset_m": [0.0, 1.0, -80.0], "scene_source": "gone", "task_id": "0"}
    shown = lerobot.Demonstration(lerobot.line(6), listed=listed)
    return lambda folder: lerobot.write_dataset(folder, [shown], version, codec)


def _track(folder):
    rows = "".join(f"{n / 2},{n}.5,{n % 3},{10 + n},0.1\n" for n in range(12))
    _put(folder, {"track.csv": f"t_s,x_m,y_m,z_m,yaw_rad\n{rows}"})


def _bag(storage):
    return lambda folder: bags.write_bag(folder / "bag", {"/pose": bags.poses()}, storage)


def _bag_and_msgs(folder):
    with TemporaryDirectory() as plain:  # rosbags cannot write under a name with a `#`.
        file = bags.write_bag(Path(plain) / "bag", bags.px4(), "humble")
        shutil.copytree(file.parent, folder / "bag")
    bags.write_msgs(folder / "msg")


def _settings(pattern, read):
    return Kind(_copy("configs"), pattern, lambda folder, file: read(file))


def _policy(file):
    return policy_config(str(file))


_STORED = _copy("tests/stored/v1")
_VEHICLES = ("quadrotor", "px4-faults", "hitl", "mavlink", "mavros", "dji")
_POLICIES = ("python", "torch", "openpi", "openai", "ros2")
_INTERFACE = 'kind = "native"\nstep_s = 0.2\n[[cameras]]\nname = "eye"\nwidth = 16\nheight = 12\n'
_TASK = 'instruction = "Go."\nstart = [0, 0, 9]\nroute = [[5, 0, 9], [5, 5, 9]]\n'
_PARAMETERS = "# QGC\n1\t1\tMPC_XY_VEL_MAX\t8.5\t9\nparam set MPC_LAND_SPEED 1\n"

TEXT = {
    "scene.toml": Kind(_STORED, "scene.toml", reading.scene_facts),
    "obj": Kind(_STORED, "yard.obj", reading.scene_facts),
    "metadata.xml": Kind(_huge_bench_scene, "*/metadata.xml", reading.scene_facts),
    "export's metadata.xml": Kind(_huge_bench_scene, "*/*.xml", lambda _, file: read_frame(file)),
    "landmarks": Kind(_huge_bench_scene, "location_gen/*", reading.scene_facts),
    "ascii mesh.ply": Kind(_mesh(".ply", encoding="ascii"), "*", reading.scene_facts),
    "ascii mesh.stl": Kind(_mesh(".stl", file_type="stl_ascii"), "*", reading.scene_facts),
    "mesh.off": Kind(_mesh(".off"), "*", reading.scene_facts),
    "mesh.gltf": Kind(samples.write_gltf, "*.gltf", reading.scene_facts),
    "sog's meta.json": Kind(_loose_sog, "meta.json", reading.splat_count),
    "streamed sog": Kind(_streamed_sog, "lod-meta.json", reading.splat_count),
    **{
        f"survey's {pattern}": Kind(
            _survey(surveys.write_odm_obj, ""), pattern, _surveyed("*/*.obj")
        )
        for pattern in ("*/*.obj", "*/*.mtl", "*/coords.txt")
    },
    **{
        f"survey's {pattern}": Kind(
            _survey(surveys.write_pix4d_obj, ""), pattern, _surveyed("*.obj")
        )
        for pattern in ("*.prj", "*.xyz")
    },
    "textured ply": Kind(
        lambda folder: surveys.write_textured_ply(folder / "a.ply", is_text=True),
        "*.ply",
        _surveyed("*.ply"),
    ),
    "outline": Kind(_huge_bench_scene, "road_coords/*", reading.scene_facts),
    "views": _settings("views.json", lambda f: [c.intrinsics for c in read_views(f).values()]),
    "rules": _settings("rules.toml", lambda file: read_rules(file, None)),
    **{f"vehicle {n}": _settings(f"vehicles/{n}.toml", vehicle_config) for n in _VEHICLES},
    **{f"policy {n}": _settings(f"policies/{n}.toml", _policy) for n in _POLICIES},
    "interface": Kind(
        lambda f: _put(f, {"a.toml": _INTERFACE}), "*", lambda _, f: interface_config(f)
    ),
    "airframe": Kind(
        _copy("hil/skytwin_hil/vehicles/airframes"),
        "iris.toml",
        lambda _, file: load_airframe(str(file)).model_dump(),
    ),
    "parameters": Kind(
        lambda folder: _put(folder, {"a.params": _PARAMETERS}), "*", reading.checked_parameters
    ),
    "csv": Kind(_track, "track.csv", reading.scores),
    **{
        name: Kind(_text(name, text), name, reading.scores)
        for name, text in text_logs.SAMPLES.items()
    },
    **{
        name: Kind(_text(name, text), name, reading.route_rows)
        for name, text in missions.SAMPLES.items()
    },
    "task file": Kind(_text("a.toml", _TASK), "*", lambda _, file: read_task_file(file)),
    "dataflash text": Kind(
        lambda f: dataflash.write(f / "a.log", as_text=True), "*", reading.scores
    ),
    "msg": Kind(_bag_and_msgs, "msg/VehicleStatus.msg", reading.scores_by_msgs),
    "instruction.txt": Kind(_rollout, "**/instruction.txt", reading.scores),
    "sidecar mapping": Kind(_rollout, "stages/episode_mapping/*", reading.scores),
    "sidecar segments": Kind(_rollout, "stages/stage_segments/*", reading.scores),
    "dojo summary": Kind(_dojo, "*/results.jsonl", reading.scores),
    "dojo console": Kind(_dojo, "*/console.txt", reading.scores),
    "dojo config": Kind(_dojo, "*/run.yaml", reading.scores),
    "dojo tasks": Kind(_dojo, "tasks/SemanticOGS/**/Task.json", reading.goals_and_scores),
    "dojo recording": Kind(_dojo_recording, "**/trajectory_*", reading.scores),
    "dojo index": Kind(_dojo_index, "**/collected_episodes.json", reading.scores),
    "suite": Kind(runs.write_suite, "suite.toml", runs.checked),
    "suite's tasks": Kind(runs.write_suite, "tasks/SemanticOGS/**/Task.json", runs.checked),
    "suite's route": Kind(runs.write_suite, "tasks/TrajectoryDATA/**/0.json", runs.checked),
    "run.json": Kind(runs.write_finished_run, "run/run.json", runs.resumed),
    "lerobot info": Kind(_lerobot("v2.1"), "meta/info.json", reading.scores),
    "lerobot episodes": Kind(_lerobot("v2.1"), "meta/episodes.jsonl", reading.scores),
}

_SPLAT_FILES = {
    "a.ply": (lambda s: splat_files.ply_bytes(splat_files.columns_of(s)), damage.either),
    "a.compressed.ply": (splat_files.compressed_ply_bytes, damage.either),
    "a.splat": (splat_files.dot_splat_bytes, damage.raw),
    "a.glb": (surveys.splat_glb_bytes, damage.either),
    "a3.spz": (splat_files.spz_bytes, damage.raw),
    "a4.spz": (lambda splats: splat_files.spz_bytes(splats, 4), damage.raw),
    "a.sog": (lambda splats: splat_files.zip_bytes(splat_files.sog_parts(splats)), damage.zipped),
}

BINARY = {
    **{
        n: Kind(_splats(n, make), n, reading.splat_count, how)
        for n, (make, how) in _SPLAT_FILES.items()
    },
    **{
        f"mesh{s}": Kind(_mesh(s), f"*{s}", reading.scene_facts, damage.either)
        for s in (".ply", ".glb", ".stl")
    },
    **{
        name: Kind(_survey(write, name), name, _surveyed(name), how)
        for name, write, how in (
            ("cloud.las", surveys.write_las, damage.raw),
            ("cloud.laz", surveys.write_las, damage.raw),
            ("cloud.ply", surveys.write_cloud_ply, damage.either),
            ("textured.glb", surveys.write_glb, damage.either),
            ("draco.glb", partial(surveys.write_glb, draco=True), damage.either),
            ("dsm.tif", surveys.write_geotiffs, damage.raw),
        )
    },
    "ortho.tif": Kind(
        _survey(surveys.write_geotiffs, "dsm.tif"), "ortho.tif", _surveyed("dsm.tif"), damage.raw
    ),
    "npz": Kind(_rollout, "**/*.npz", reading.scores, damage.zipped),
    "route episode": Kind(
        _STORED, "landing.mcap", lambda _, f: reading.scores(f, f), damage.episode
    ),
    "search episode": Kind(
        _STORED, "search.mcap", lambda _, f: reading.scores(f, f), damage.episode
    ),
    "suite's episode": Kind(runs.write_suite, "tasks/*.mcap", runs.checked, damage.episode),
    "index": Kind(runs.write_two_runs, "after/*.parquet", runs.judged, damage.index),
    "dojo picture": Kind(_dojo_recording, "**/*0_camera_Front*", reading.scores, damage.raw),
    "lerobot data": Kind(_lerobot("v2.1"), "data/*/*", reading.scores, damage.raw),
    "lerobot v3 list": Kind(_lerobot("v3.0"), "meta/episodes/*/*", reading.scores, damage.raw),
    "lerobot video": Kind(_lerobot("v2.1", "libx264"), "**/*.mp4", reading.scores, damage.raw),
    "kmz": Kind(_text("a.kmz", text_logs.kmz()), "*", reading.scores, damage.zipped),
    "ulog": Kind(lambda f: logs.write_ulog(f / "a.ulg"), "*", reading.scores, damage.raw),
    "tlog": Kind(lambda f: logs.Tlog().fly().write(f / "a.tlog"), "*", reading.scores, damage.raw),
    "mcap bag": Kind(_bag("mcap"), "bag/*.mcap", reading.scores, damage.raw),
    "dataflash": Kind(lambda f: dataflash.write(f / "a.BIN"), "*", reading.scores, damage.raw),
    "ros1 bag": Kind(_bag("ros1"), "bag/*.bag", reading.scores, damage.raw),
    "ros1 bz2 bag": Kind(_bag("ros1 bz2"), "bag/*.bag", reading.scores, damage.raw),
    "zstd bag": Kind(_bag("sqlite file"), "bag/*.zstd", reading.scores, damage.raw),
    "bag of zstd messages": Kind(_bag("sqlite message"), "bag/*.db3", reading.scores, damage.raw),
    "sqlite bag": Kind(_bag("sqlite"), "bag/*.db3", reading.scores, damage.raw),
}

KINDS = TEXT | BINARY


def sample_of(kind, folder):
    """Write it, and return its file."""
    folder.mkdir(parents=True)
    kind.write(folder)
    return min(folder.glob(kind.pattern))
