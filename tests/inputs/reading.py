"""Reading a sample as the product does. Each returns what was understood, as comparable data."""

import numpy as np

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.vehicles.px4.sitl.simulation import AUTOPILOT
from skytwin_hil.vehicles.sitl.parameters import check_parameters, read_parameters
from skytwin_replay.readers.base import LoadOptions
from skytwin_replay.runs.addresses import sources_at
from skytwin_replay.runs.run import load_run
from skytwin_scene.load import open_scene
from skytwin_scene.splats.source import open_source


def scores_by_msgs(folder, file):
    run = load_run([folder / "bag"], LoadOptions(msg_files=(file,)))
    if run.skipped:
        raise SkyTwinError(run.skipped[0].reason)
    return [each.diagnosis for each in run.results]


def scene_facts(folder, file):
    scene = open_scene(file if file.parent == folder else folder)
    gaps_m = scene.mesh and scene.mesh.clearance_m(np.zeros((1, 3))).tolist()
    return scene.places, scene.outlines, scene.georeference, gaps_m


def splat_count(folder, file):
    return sum(len(block) for block in open_source(file).blocks())


def scores(folder, file):
    """As `skytwin score` does, with a look at the first and last picture."""
    folders = {name: folder / name for name in ("stages", "tasks") if (folder / name).is_dir()}
    run = load_run([folder], LoadOptions(**folders))
    if run.skipped:
        raise SkyTwinError(run.skipped[0].reason)
    for frames in (source.read().frames for source in run.sources):
        for frame in frames[:1] + frames[-1:]:
            frame.load()
    return [(each.task, each.scene, each.metrics, each.diagnosis) for each in run.results]


def goals_and_scores(folder, file):
    sources, _ = sources_at(str(file), LoadOptions())
    return [source.read().task.goal for source in sources.values()], scores(folder, file)


def route_rows(folder, file):
    (source,) = sources_at(str(file), LoadOptions())[0].values()
    route = source.read().task.route
    return route and (route.positions_m.tolist(), route.stages)


def checked_parameters(folder, file):
    check_parameters(parameters := read_parameters(file), AUTOPILOT, file)
    return parameters
