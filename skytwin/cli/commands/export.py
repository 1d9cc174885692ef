"""`skytwin export`."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option
from typing_extensions import Unpack

from skytwin.cli.options import inputs, outputs
from skytwin.export import EXPORTERS, Choices, Layout
from skytwin_core.utils.errors import SkyTwinError

if TYPE_CHECKING:
    from skytwin_core.files.outputs import Output
    from skytwin_replay.runs.run import Run

log = logging.getLogger("skytwin")

_MOST_LISTED = 5
_PATHS = "Episode files, or folders that hold them. `PATH#NAME` picks episodes by name."
_TO = (
    "The file to write. Its ending chooses the format: a film (.mp4), a report (.html), a Rerun "
    "recording (.rrd), a trajectory (.csv) or an episode (.mcap). With --layout, give a new "
    "folder."
)
_LAYOUT = "Write the whole run as a folder that this benchmark's own tools can read."
_CAMERA = (
    "How a film's camera moves: `chase`, the default, follows the drone, and `orbit` circles the "
    "whole flight."
)
_DRAFT = "Make a film quickly, at a lower resolution and frame rate."


@inputs.with_load_flags()
def export(
    paths: Annotated[list[Path], Argument(metavar="PATH...", help=_PATHS)],
    to: Annotated[Path, Option(metavar="FILE", help=_TO)],
    layout: Annotated[Layout | None, Option(help=_LAYOUT)] = None,
    *,
    rules: inputs.RulesOption = None,
    radius: inputs.RadiusOption = None,
    camera: Annotated[Literal["chase", "orbit"] | None, Option(help=_CAMERA)] = None,
    draft: Annotated[bool, Option("--draft", help=_DRAFT)] = False,
    force: outputs.ForceOption = False,
    **flags: Unpack[inputs.LoadFlags],
) -> None:
    """Make a film, a report, a Rerun recording, a CSV track, an episode or a benchmark's folder.

    Example: `skytwin export flights/orbit-h-0.mcap --to orbit.mp4`

    For a benchmark's scorer: `skytwin export run --to rollouts --layout huge-bench`
    """
    from skytwin.export import select
    from skytwin_eval.benchmarks.export import require_new

    kind = _format_of(to, layout, film_flags={"--camera": camera, "--draft": draft})
    picks = select.grouped(paths, apart=kind == "mp4")
    if layout:
        picks = [[pick for group in picks for pick in group]]
        require_new(to, select.paths_of(picks[0]))
    groups = [select.paths_of(group) for group in picks]
    reference = flags.get("reference")
    named = [rules, Path(reference) if reference else None, *(p for own in groups for p in own)]
    output = None if layout else _checked_output(kind, to, force, named)
    chosen = inputs.read_rules(rules, radius)
    runs = inputs.open_runs(groups, chosen, **flags)
    if output:
        output.check(outputs.files_of(runs))
    runs = [select.narrowed(run, group) for run, group in zip(runs, picks, strict=True)]
    if output is None:
        raise Exit(_write_folder(kind, runs[0], to))
    raise Exit(_write_file(kind, runs, output, Choices(camera or "chase", draft)))


def _format_of(to: Path, layout: Layout | None, film_flags: dict[str, object]) -> str:
    """Return the name of the layout, or else of the exporter that the file's suffix asks for."""
    kind = layout or to.suffix.lower().removeprefix(".")
    if not layout and kind not in EXPORTERS:
        raise SkyTwinError(
            f"{to}: the name given to --to must end in .{', .'.join(EXPORTERS.names())}. For a "
            "benchmark's folder, add --layout huge-bench or --layout aerialdojo."
        )
    for flag, given in film_flags.items():
        if given and kind != "mp4":
            what = "a folder" if layout else EXPORTERS[kind].what
            raise SkyTwinError(f"{flag} is for a film (.mp4), and {to} is {what}. Remove it.")
    return kind


def _checked_output(kind: str, to: Path, force: bool, named: list[Path | None]) -> "Output":
    from skytwin_core.files.outputs import Output, OutputKind

    exporter = EXPORTERS.guarded(kind, EXPORTERS[kind])
    output = Output(to, OutputKind(exporter.what, "--to", exporter.is_export), force)
    output.check(named)
    return output


def _write_file(kind: str, runs: list["Run"], output: "Output", choices: Choices) -> int:
    from skytwin.cli.output.console import Page
    from skytwin.export import select
    from skytwin_replay.runs.comparison.variants import split_by_file, variants_as_runs
    from skytwin_replay.runs.margins.reading import margins_of

    exporter = EXPORTERS[kind]
    if exporter.holds_one:
        select.require_one(runs, exporter.what)
    if kind == "html":
        parts = ([run] if margins_of(run) else variants_as_runs(run) for run in runs)
        runs = [each for own in parts for part in own for each in split_by_file(part)]
    with output.written() as file, EXPORTERS.blaming(kind):
        exporter.write(runs, file, choices)
        if not file.exists():
            raise FileNotFoundError("`write` wrote no file")
    for run in runs:
        inputs.report_problems(run)
    Page().verbatim(str(output.path))
    return int(any(run.skipped for run in runs))


def _write_folder(layout: str, run: "Run", to: Path) -> int:
    from skytwin.cli.output.console import Page
    from skytwin_core.utils.text import count
    from skytwin_eval.benchmarks.aerialdojo.export import AerialDojoWriter
    from skytwin_eval.benchmarks.export import LEFT_OUT, write_runs
    from skytwin_eval.benchmarks.huge_bench.export import HugeBenchWriter
    from skytwin_replay.runs.comparison.variants import split_by_variant

    writer = HugeBenchWriter if layout == "huge-bench" else AerialDojoWriter
    variants = split_by_variant(run)
    written = write_runs(variants, writer, to)
    for warning in written.warnings:
        log.warning("%s", warning)
    if left_out := written.left_out:
        log.warning("Missing from the averages, as %s lists (%d):", to / LEFT_OUT, len(left_out))
    for reason in left_out[:_MOST_LISTED]:
        log.warning("  %s", reason)
    how = ", a folder for each variant. To score one:" if len(variants) > 1 else ". To score them:"
    wrote = f"Wrote {count(written.episodes, 'episode')} to {to}{how}"
    Page().verbatim("\n  ".join([wrote, *written.next_steps]))
    return int(bool(left_out))
