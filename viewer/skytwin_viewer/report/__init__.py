"""A report: one page that holds all it needs, and stays small however large the runs are.

Python draws everything, through templates that escape what they are given. The page's script only
sorts, filters and unpacks.
"""

import base64
import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version

from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.runs.probes.result import Probe
from skytwin_replay.runs.run import Run
from skytwin_viewer.model.probes import whole_probes_of
from skytwin_viewer.report import summary
from skytwin_viewer.report.cards import draw_cards
from skytwin_viewer.report.contents import (
    Group,
    by_whole_run,
    contents_of,
    groups_of,
    names_by_rules,
)
from skytwin_viewer.report.curves import curves_of, thinned
from skytwin_viewer.report.envelope import envelopes_of
from skytwin_viewer.report.html import asset, render
from skytwin_viewer.report.limits import MAILABLE, ReportLimits
from skytwin_viewer.report.table import table_of

_STYLES = ("page/colours.css", "report/report.css", "report/card.css", "report/charts.css")


def report(runs: Sequence[Run], limits: ReportLimits = MAILABLE) -> str:
    if (given := len(by_whole_run(runs))) > limits.runs:
        raise SkyTwinError(
            f"A report compares at most {limits.runs} runs, and each of these {given:,} "
            "folders counts as one. To report them as one run, give the folder that holds them."
        )
    curves, variants = curves_of(groups_of(runs)), len(runs)
    if curves and given == 1:
        runs = thinned(runs, limits.variants)
    if len(runs) > limits.variants:
        raise SkyTwinError(
            f"A report compares at most {limits.variants} variants, and these are {len(runs):,}. "
            "Give the folders of those that you want."
        )
    contents = contents_of(runs, limits.rows)
    envelopes = envelopes_of(contents.groups)
    sides = [side.entry for envelope in envelopes for side in envelope.sides if side.entry]
    contents = replace(contents, listed=list(dict.fromkeys([*sides, *contents.listed])))
    cards = draw_cards(contents, limits)
    script = asset("report/report.js")
    return render(
        "report",
        contents=contents,
        cards=cards,
        envelopes=envelopes,
        curves=curves,
        probes=_probes(contents.groups),
        variants=variants,
        table=table_of(contents),
        panels=summary.panels(contents.groups),
        causes=summary.causes(contents),
        breakdowns=summary.breakdowns(contents.groups),
        notes=Counter(n for g in contents.groups for result in g.results for n in result.notes),
        skipped=Counter(item.reason for run in runs for item in run.skipped),
        rules=names_by_rules(contents.groups),
        version=version("skytwin"),
        style="".join(map(asset, _STYLES)),
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _probes(groups: Sequence[Group]) -> list[tuple[Probe, list[str]]]:
    """Return each probe once, with the names of the runs that it asked about."""
    found = [(probe, group.name) for group in groups for probe in whole_probes_of(group.run)]
    probes = [probe for probe, _ in found]
    return [
        (probe, [name for other, name in found if other == probe])
        for place, probe in enumerate(probes)
        if probes.index(probe) == place
    ]
