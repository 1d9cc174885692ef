"""`skytwin generate`."""

import logging
import math
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from skytwin.cli.options import inputs
from skytwin.cli.options.workers import BatchOption, GpusOption, RayOption, WorkersOption

if TYPE_CHECKING:
    from skytwin.cli.output.console import Page
    from skytwin_eval.datasets.splits import DatasetPlan

log = logging.getLogger("skytwin")

_SCENE = f"{inputs.SCENE_HELP} Repeat it for several."
_OUT = (
    "The folder to write the datasets in. Nothing there is overwritten. If it holds an unfinished "
    "dataset, that is resumed."
)
_TASK = (
    "The tasks to record, separated by commas: landing, orbit-h, orbit-r, spiral-down, "
    "inspection-b, inspection-r, mapping, traversal, or the searches semantic-goal and image-goal. "
    "By default, all that the scene allows but the searches."
)
_EPISODES = "How many training episodes to record, for each task in each scene."
_TEST = (
    "How many episodes to record in each of test_seen and test_unseen, for each task in each "
    "scene. By default a fifth of --episodes."
)
_UNSEEN = (
    "A target to keep out of training, for test_unseen. Repeat it for several. By default the seed "
    "picks them."
)
_VIEWS = (
    "Extra cameras to record, separated by commas: front, left, right, back or down. For a search, "
    "which of its four cameras to record; by default all."
)
_EVERY = "Render pictures for only every Nth row. Every row still has its state and action."
_LENGTH = "The length of the searches: base, standard or long. By default each is drawn."
_FRAME = "Store plain scene positions, without the offset that the huge-bench interface adds."
_SEED = "The random seed of the targets and routes."
_DEPTH = "Also record depth images, rendered from the mesh, in metres."


def generate(
    scene: Annotated[list[str], Option(metavar="S", help=_SCENE)],
    out: Annotated[Path, Option(metavar="DIR", help=_OUT)],
    task: Annotated[list[str] | None, Option(metavar="T", help=_TASK)] = None,
    episodes: Annotated[int, Option(metavar="N", min=1, help=_EPISODES)] = 10,
    test_episodes: Annotated[int | None, Option(metavar="N", min=0, help=_TEST)] = None,
    unseen: Annotated[list[str] | None, Option(metavar="NAME", help=_UNSEEN)] = None,
    seed: Annotated[int, Option(metavar="N", min=0, help=_SEED)] = 0,
    depth: Annotated[bool, Option("--depth", help=_DEPTH)] = False,
    views: Annotated[list[str] | None, Option(metavar="V,V", help=_VIEWS)] = None,
    scene_frame: Annotated[bool, Option("--scene-frame", help=_FRAME)] = False,
    every: Annotated[int, Option(metavar="N", min=1, max=1_000_000, help=_EVERY)] = 1,
    length: Annotated[str | None, Option(metavar="L", help=_LENGTH)] = None,
    workers: WorkersOption = None,
    ray: RayOption = None,
    gpus: GpusOption = None,
    batch: BatchOption = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the plan, and write nothing.")] = False,
) -> None:
    """Record expert demonstrations as LeRobot datasets, in HUGE-Bench's layout.

    Example: `skytwin generate --scene demo --task landing,orbit-h --episodes 5 --out dataset`
    """
    from skytwin.cli.output.console import Page
    from skytwin_eval.datasets.config import ROUTES_FOLDER, DatasetConfig, folder_of
    from skytwin_eval.datasets.splits import plan_dataset
    from skytwin_eval.datasets.unfinished import require_room
    from skytwin_eval.datasets.write import write_dataset
    from skytwin_eval.suites.workers.executors import ExecutorOptions
    from skytwin_scene.load import open_scene

    options = ExecutorOptions.of(workers, ray, gpus, batch)
    config = DatasetConfig(
        tasks=_words(task),
        episodes=episodes,
        test_episodes=math.ceil(episodes / 5) if test_episodes is None else test_episodes,
        seed=seed,
        unseen=tuple(unseen or ()),
        depth=depth,
        views=_words(views),
        scene_frame=scene_frame,
        every=every,
        length=length,
    )
    require_room(out, config)
    plan = plan_dataset([open_scene(source) for source in scene], config)
    for note in plan.notes:
        log.warning("%s", note)
    page = Page(whole_lines=True)
    _print_plan(page, plan)
    if not dry_run:
        write_dataset(plan, out, options)
        folders = [out / name for name in dict.fromkeys(map(folder_of, config.kinds))]
        for folder in folders:
            page.verbatim(f"Wrote {folder}")
        page.verbatim(f"See it with: skytwin view {shlex.join(map(str, folders))}")
        if depth and out / ROUTES_FOLDER in folders:
            page.say(
                'Depth is in metres. To fly with the same, set the interface\'s depth_unit = "m".'
            )


def _words(given: list[str] | None) -> tuple[str, ...]:
    return tuple(",".join(given or ()).lower().replace(",", " ").split())


def _print_plan(page: "Page", plan: "DatasetPlan") -> None:
    rows = []
    for split, flights in plan.splits.items():
        targets = {(flight.scene, flight.target) for flight in flights if flight.target}
        counts = len(flights), plan.frame_count(split), len(targets)
        rows.append([split, *(f"{n:,}" for n in counts)])
    page.table(["split", "episodes", "frames", "targets"], rows)
    for name, holdout in plan.holdouts.items():
        if holdout.unseen:
            page.say(f"Held out in {name}: {', '.join(sorted(holdout.unseen))}.")
        if beside := holdout.barred - holdout.unseen:
            page.say(f"At the same places, so not trained on: {', '.join(sorted(beside))}.")
