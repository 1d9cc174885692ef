"""Draw sheets of failed flights, from which their causes can be labelled.

    python -m benchmarks.learned.plots --out runs/sheets

A sheet shows the tracks, and says whether a flight touched the mesh. It shows nothing of SkyTwin's
diagnosis, so labels made from it can test that. `index.json` gives each numbered flight's path.
"""

import argparse
import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from scipy.spatial import KDTree

import skytwin
from skytwin_replay.episode.task import Route
from skytwin_replay.readers.huge_bench.stage_annotations import SIDECAR_FOLDER
from skytwin_scene.load import open_scene
from skytwin_scene.scene import Scene

ROWS, COLUMNS = 3, 2
_MARGIN_M = 15
_MARKED_STEPS = 8
_REFERENCE = {"color": "tab:green", "linewidth": 2.5, "alpha": 0.5}
_FLOWN = {"color": "tab:red", "linewidth": 1}
_OUTLINE_COLOURS = {"building": "dimgray", "road": "tan", "region": "lightblue"}


@dataclass(frozen=True)
class Entry:
    """What `index.json` says about one flight."""

    number: int
    path: str
    """From the parent of the folder of flights."""
    instruction: str
    collision: bool
    end_error_m: float
    furthest_from_route_m: float


@dataclass(frozen=True)
class Failure:
    entry: Entry
    reference: Route
    flown: Route


def find_failures(flights: Path) -> list[Failure]:
    """Return the flights that did not succeed, from the folder of every variant."""
    failures: list[Failure] = []
    for stages in sorted(flights.resolve().glob(f"*/{SIDECAR_FOLDER}")):
        for result in skytwin.score(stages.parent, scene="demo", stages=stages):
            if not result.success:
                failures.append(_read_failure(len(failures), result, stages))
    return failures


def draw_sheet(failures: list[Failure], scene: Scene) -> Figure:
    """Draw up to six flights. The reference is green, and the flight is red."""
    figure = Figure(figsize=(20, 15), layout="constrained")
    for panel, failure in zip(figure.subfigures(ROWS, COLUMNS).flat, failures, strict=False):
        _draw_flight(panel, failure, scene)
    return figure


def _read_failure(number: int, result: skytwin.Result, stages: Path) -> Failure:
    episode = skytwin.read_episode(result.path, stages=stages)
    reference, flown = episode.task.route, Route(episode.true.positions_m, episode.true.yaw_rad)
    end_error_m = np.linalg.norm(flown.positions_m[-1] - reference.positions_m[-1])
    from_route_m, _ = KDTree(reference.positions_m).query(flown.positions_m)
    entry = Entry(
        number=number,
        path=Path(result.path).relative_to(stages.parents[2]).as_posix(),
        instruction=result.instruction,
        collision=bool(result.metrics["collision"]),
        end_error_m=round(float(end_error_m), 1),
        furthest_from_route_m=round(float(from_route_m.max()), 1),
    )
    return Failure(entry, reference, flown)


def _draw_flight(panel: SubFigure, failure: Failure, scene: Scene) -> None:
    entry = failure.entry
    panel.suptitle(
        f"{entry.number}. {entry.instruction}\nEnds {entry.end_error_m} m from the route's end; "
        f"at most {entry.furthest_from_route_m} m from the route"
        + ("; TOUCHES THE MESH" if entry.collision else "")
    )
    axes = panel.subplot_mosaic([["top", name] for name in _SERIES], width_ratios=(1.1, 1))
    _draw_tracks(axes["top"], failure)
    _draw_places(axes["top"], scene)
    for name, series_of in _SERIES.items():
        axes[name].plot(series_of(failure.reference), **_REFERENCE)
        axes[name].plot(series_of(failure.flown), **_FLOWN)
        axes[name].set_ylabel(name)
        axes[name].grid(axis="y", alpha=0.3)
        for stage in failure.reference.stages[1:]:
            axes[name].axvline(stage.first - 1, color="gray", linewidth=0.5)


def _draw_tracks(axes: Axes, failure: Failure) -> None:
    """Draw both tracks from above: a dot at the start, a cross at each end, and step numbers."""
    reference_m, flown_m = failure.reference.positions_m[:, :2], failure.flown.positions_m[:, :2]
    for track_m, style in ((reference_m, _REFERENCE), (flown_m, _FLOWN)):
        axes.plot(*track_m.T, **style)
        axes.plot(*track_m[-1], "X", color=style["color"], markersize=9)
    axes.plot(*flown_m[0], "ko")
    every = 10 * max(1, round(len(flown_m) / _MARKED_STEPS / 10))
    for step in range(every, len(flown_m), every):
        axes.plot(*flown_m[step], ".", color="darkred")
        axes.text(*flown_m[step], str(step), color="darkred", fontsize=8)
    both_m = np.vstack([reference_m, flown_m])
    x_m, y_m = (both_m.min(axis=0) + both_m.max(axis=0)) / 2
    half_m = np.ptp(both_m, axis=0).max() / 2 + _MARGIN_M
    axes.set(xlim=(x_m - half_m, x_m + half_m), ylim=(y_m - half_m, y_m + half_m), aspect="equal")


def _draw_places(axes: Axes, scene: Scene) -> None:
    for outline in scene.outlines:
        points_m = np.array(outline.points_m)[:, :2]
        line_m = points_m if outline.kind == "road" else np.vstack([points_m, points_m[0]])
        axes.plot(*line_m.T, color=_OUTLINE_COLOURS[outline.kind], linewidth=1, zorder=0)
        name_m = points_m[len(points_m) // 2] if outline.kind == "road" else points_m.mean(axis=0)
        axes.text(*name_m, outline.name, fontsize=7, ha="center", va="top", clip_on=True)
    for landmark in scene.landmarks:
        axes.plot(*landmark.position_m[:2], "b^", markersize=5)
        axes.text(*landmark.position_m[:2], landmark.name, color="b", fontsize=8, clip_on=True)


_SERIES = {
    "height, m": lambda route: route.positions_m[:, 2],
    "yaw, °": lambda route: np.degrees(np.unwrap(route.yaw_rad)),
    # The expert turns and moves on alternate steps in a building's lap, so pairs are averaged.
    "m/step": lambda route: (route.along_m[2:] - route.along_m[:-2]) / 2,
}
"""What is plotted against the step."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flights", type=Path, default=Path(__file__).parent / "flights")
    parser.add_argument("--out", type=Path, required=True, help="the folder for the sheets")
    options = parser.parse_args()
    failures, scene, per_sheet = find_failures(options.flights), open_scene("demo"), ROWS * COLUMNS
    options.out.mkdir(parents=True, exist_ok=True)
    for first in range(0, len(failures), per_sheet):
        sheet = draw_sheet(failures[first : first + per_sheet], scene)
        sheet.savefig(options.out / f"sheet_{first // per_sheet:02d}.png", dpi=100)
    entries = [asdict(failure.entry) for failure in failures]
    (options.out / "index.json").write_text(json.dumps(entries, indent=1), encoding="utf-8")
    print(f"Drew {len(failures)} failed flights in {options.out}.")


if __name__ == "__main__":
    main()
