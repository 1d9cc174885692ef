"""Taking apart a run that holds several policies' flights, whose scores must not be pooled."""

import logging
import os
from collections import defaultdict
from dataclasses import replace
from functools import cache
from pathlib import Path

from skytwin_core.files.access import parse_json, read_text
from skytwin_core.utils.columns import Labels
from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.readers.base import Skipped
from skytwin_replay.readers.index.file import INDEX, SETTINGS
from skytwin_replay.runs.policy_labels import policy_labels
from skytwin_replay.runs.run import Run

log = logging.getLogger("skytwin")

_OTHERS = "other episodes"
"""What stands for the variant of those that lie among a suite's, and belong to none."""


def split_by_file(run: Run) -> list[Run]:
    """Return a run for each of several files that share a task, or else the run as it is.

    This is for files that hold many episodes each, such as an evaluator's summaries. If they share
    no task, they are the parts of one run.
    """
    rows: dict[Path, list[int]] = defaultdict(list)
    for row, source in enumerate(run.sources):
        rows[source.path].append(row)
    keys = [{run.results[row].key for row in own} for own in rows.values()]
    if len(rows) < 2 or not rows.keys() <= set(run.paths) or min(map(len, keys)) < 2:
        return [run]
    if sum(map(len, keys)) == len(set().union(*keys)):
        log.info(
            "The %d files are not known to share a task, so they are pooled as one run. To compare "
            "them, pass --tasks, or give each a folder.",
            len(rows),
        )
        return [run]
    first = next(iter(rows))  # It takes the problems that are no file's own.
    skipped: dict[Path, list[Skipped]] = defaultdict(list)
    for item in run.skipped:
        skipped[item.path if item.path in rows else first].append(item)
    return [replace(run.only(own, skipped[path]), paths=(path,)) for path, own in rows.items()]


def split_by_variant(run: Run) -> dict[str, Run]:
    """Return each variant of an `eval` folder as a run, by its path there.

    Outside a suite, each of several policies is a variant. Any other run is returned whole, with an
    empty name. Variants come in the suite's order, since the others are compared with its first.
    """
    episodes, problems = _variants(run)
    rows = episodes.rows()
    if not (found := {*rows, *problems} - {""}):
        return {"": run}
    listed = _listed_variants(run.paths[0])
    names = [*(name for name in listed if name in found), *sorted(found.difference(listed))]
    skipped: dict[str, list[Skipped]] = defaultdict(list)
    for item, name in zip(run.skipped, problems, strict=True):
        skipped[name or names[0]].append(item)  # The first takes those that are no variant's own.
    return {name: run.only(rows.get(name, ()), skipped[name]) for name in names}


def variants_as_runs(run: Run) -> list[Run]:
    """Return each variant that has results as a run, named like the variant's folder."""
    variants = split_by_variant(run)
    flown = {name: own for name, own in variants.items() if own.results}
    if len(variants) < 2 or not flown:
        return [run]
    first, *rest = (
        replace(own, paths=(run.paths[0] / name,), variant_of=run.paths)
        for name, own in flown.items()
    )
    unflown = (item for own in variants.values() if not own.results for item in own.skipped)
    return [replace(first, skipped=(*first.skipped, *unflown)), *rest]


def variant_names(run: Run) -> Labels[str]:
    """Return the name of each episode's variant, as `split_by_variant` gives it."""
    return _variants(run)[0]


def _listed_variants(folder: Path) -> list[str]:
    """Return the variants that a run's settings list.

    The list is empty if the settings are gone or damaged, since the indexes can be read without
    them.
    """
    path = folder / SETTINGS
    try:
        variants = parse_json(read_text(path, "settings"), path)["variants"]
        return list(dict.fromkeys(str(variant["name"]) for variant in variants))
    except (SkyTwinError, LookupError, TypeError):
        return []


def _variants(run: Run) -> tuple[Labels[str], list[str]]:
    """Return the variant's name for each episode, and for each skipped input.

    The names are empty unless there are several variants.
    """

    @cache
    def variant_at(place: str) -> Path | None:
        folder = Path(place).absolute()
        return next((at for at in (folder, *folder.parents) if (at / INDEX).is_file()), None)

    places, traits = run.table.folder, run.table.traits
    has_policy = traits.map(lambda each: bool(each.policy))
    episodes = places.paired(has_policy).map(lambda pair: variant_at(pair[0]) if pair[1] else None)
    problems = [variant_at(str(item.path)) for item in run.skipped]
    folders = set(filter(None, {*episodes.values, *problems}))
    names: dict[Path | None, str] = {}
    if folders:
        top = os.path.commonpath([folder.resolve().parent for folder in folders])
        names = {folder: str(folder.resolve().relative_to(top)) for folder in folders}
    labels = policy_labels(traits[episodes.where(lambda at: at is None)].counts())
    # An episode that has left its run's folder still knows its variant.
    stored = traits.map(lambda each: each.variant or labels.get(each.policy))
    own = episodes.paired(stored).map(lambda pair: names.get(pair[0]) or pair[1])
    if len({*names.values(), *own.values} - {None}) < 2:
        return own.map(lambda _: ""), [""] * len(problems)
    return own.map(lambda name: name or _OTHERS), [names.get(folder, "") for folder in problems]
