"""`skytwin score`."""

import atexit
import gc
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Exit, Option
from typing_extensions import Unpack

from skytwin.cli.options import gates as gating
from skytwin.cli.options import inputs, outputs
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.system import collection_paused

if TYPE_CHECKING:
    from skytwin_replay.runs.run import Run
    from skytwin_replay.runs.summary import Summary

FORMAT = 1

_FULL = "Also list the episodes, every score by task and split, and the failures by stage."
_TABLE = "Print only the results table of this benchmark's paper."
_MARKDOWN = "Print only the benchmark papers' results tables, as Markdown."
_LATEX = "Print only the benchmark papers' results tables, as LaTeX, with 95 % intervals."


@inputs.with_load_flags("camera_pitch")
def score(
    paths: inputs.PathsArgument,
    json: inputs.JsonOption = None,
    full: Annotated[bool, Option("--full", help=_FULL)] = False,
    table: Annotated[Literal["huge-bench", "aerialdojo"] | None, Option(help=_TABLE)] = None,
    markdown: Annotated[bool, Option("--markdown", help=_MARKDOWN)] = False,
    latex: Annotated[bool, Option("--latex", help=_LATEX)] = False,
    junit: gating.JunitOption = None,
    force: outputs.ForceOption = False,
    gate: gating.GateOption = None,
    baseline: gating.BaselineOption = None,
    pool: gating.PoolOption = False,
    *,
    rules: inputs.RulesOption = None,
    radius: inputs.RadiusOption = None,
    **flags: Unpack[inputs.LoadFlags],
) -> None:
    """Score episodes (recorded flights), and say why each failure happened.

    Example: `skytwin score rollouts --scenes data_3d --stages stage_annotations --json out.json`

    For a paper: `skytwin score run --table huge-bench --markdown`
    """
    with collection_paused():
        from skytwin.cli.output.run import print_run
        from skytwin_core.utils.validation import plain
        from skytwin_replay.runs.summary import summarise

        # The collector would go through every module again and again, and at exit every result.
        gc.freeze()
    atexit.register(gc.freeze)
    if markdown and latex:
        raise SkyTwinError("Give --markdown or --latex, not both.")
    chosen = inputs.read_rules(rules, radius)
    gates = gating.Gating.of(gate, junit, chosen, json, force)
    with gates.reporting_errors():
        groups = [paths, *gates.baseline_paths(baseline)]
        run, *earlier = inputs.open_runs(groups, chosen, **flags)
        gated = gates.check_variants(run, earlier[0] if earlier else None, pool)
    with collection_paused():
        summary = summarise(run.table)
    if json:
        content = {
            "format": FORMAT,
            "rules": plain(run.rules),
            "episodes": [_episode_json(run, index) for index in range(len(run.results))],
            **summaries_of(run, summary),
            "skipped": [plain(skipped) for skipped in run.skipped],
        }
        content |= gates.as_json(*gated)
        outputs.write_json(json, content, force, outputs.files_of([run, *earlier]))
    if for_paper := bool(table or markdown or latex):
        with gates.reporting_errors():
            _print_papers(run, table, markdown, latex)
    else:
        print_run(run, summary, full=full, pool=pool)
    inputs.report_problems(run, after_summary=not for_paper)
    raise Exit(gates.conclude(*gated) or int(bool(run.skipped)))


def summaries_of(run: "Run", summary: "Summary") -> dict[str, Any]:
    """Return the JSON's `summary`, with each variant's own in `by_variant` if there are several."""
    from skytwin_core.utils.validation import plain
    from skytwin_replay.runs.comparison.variants import split_by_variant
    from skytwin_replay.runs.summary import summarise_variant

    named = ((name, own) for name, own in split_by_variant(run).items() if name)
    each = {name: plain(summarise_variant(name, own.table, summary)) for name, own in named}
    return {"summary": plain(summary)} | ({"by_variant": each} if each else {})


def _episode_json(run: "Run", index: int) -> dict[str, Any]:
    """Return an entry of `episodes`, which has `rules` only if those are not the run's."""
    from skytwin_core.utils.validation import plain

    entry: dict[str, Any] = plain(run.results[index])
    rules = run.rules_of(index)
    return entry if rules == run.rules else entry | {"rules": plain(rules)}


def _print_papers(run: "Run", paper: str | None, as_markdown: bool, as_latex: bool) -> None:
    from skytwin.cli.output import paper_tables
    from skytwin.cli.output.console import Page
    from skytwin.cli.output.latex import latex
    from skytwin.cli.output.run import print_misleading
    from skytwin_replay.runs.comparison.variants import split_by_variant
    from skytwin_replay.runs.index_reader import lost_and_unflown

    models = {name or run.name: own.results for name, own in split_by_variant(run).items()}
    fitting = paper_tables.paper_tables(models, run.rules, *lost_and_unflown(run.skipped), as_latex)
    tables = [table for table in fitting if paper in (None, table.paper)]
    if not tables:
        remedy = f"Give --table {fitting[0].paper}." if fitting else "Its episodes have no task."
        raise SkyTwinError(f"{run.name}: none of its episodes belongs in that table. {remedy}")
    page = Page()
    if as_markdown or as_latex:
        page.verbatim("\n\n".join(map(latex if as_latex else paper_tables.markdown, tables)))
        return
    paper_tables.print_table(page, tables[0])
    if paper == "huge-bench":
        print_misleading(page, run.table.having(lambda each: not each.is_search))
