"""`skytwin generate`."""

import logging
import math
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from skytwin.cli.options import inputs

if TYPE_CHECKING:
    from skytwin.cli.output.console import Page
    from skytwin_eval.datasets.splits import DatasetPlan

log = logging.getLogger("skytwin")

_SCENE = f"{inputs.SCENE_HELP} Repeat it for several."
_OUT = "The folder to write task_overall/ and stage_annotations/ in. Nothing there is overwritten."
_TASK = (
    "The tasks to record, separated by commas: landing, orbit-h, orbit-r, spiral-down, "
    "inspection-b, inspection-r, mapping or traversal. By default, all that the scene allows."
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
_VIEWS = "Extra cameras to record, separated by commas: front, left, right, back or down."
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
    dry_run: Annotated[bool, Option("--dry-run", help="Show the plan, and write nothing.")] = False,
) -> None:
    """Record expert demonstrations as LeRobot datasets, in HUGE-Bench's layout.

    Example: `skytwin generate --scene demo --task landing,orbit-h --episodes 5 --out dataset`
    """
    from skytwin.cli.output.console import Page
    from skytwin_eval.datasets.config import DatasetConfig
    from skytwin_eval.datasets.splits import plan_dataset
    from skytwin_eval.datasets.write import DATASETS_FOLDER, require_room, write_dataset
    from skytwin_scene.load import open_scene

    require_room(out)
    config = DatasetConfig(
        tasks=_words(task),
        episodes=episodes,
        test_episodes=math.ceil(episodes / 5) if test_episodes is None else test_episodes,
        seed=seed,
        unseen=tuple(unseen or ()),
        depth=depth,
        views=_words(views),
        scene_frame=scene_frame,
    )
    plan = plan_dataset([open_scene(source) for source in scene], config)
    for note in plan.notes:
        log.warning("%s", note)
    page = Page(whole_lines=True)
    _print_plan(page, plan)
    if not dry_run:
        write_dataset(plan, out)
        page.verbatim(f"Wrote {out / DATASETS_FOLDER}")
        page.verbatim(f"See it with: skytwin view {shlex.quote(str(out / DATASETS_FOLDER))}")
        if depth:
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
