"""Finds that a policy goes to one place whatever it is told, or to places other than its target."""

from itertools import islice

import numpy as np

from skytwin_core.utils.arrays import Bools, Floats, Ints
from skytwin_core.utils.columns import Labels
from skytwin_replay.analysis.places import the
from skytwin_replay.runs.patterns.chance import binomial_tail
from skytwin_replay.runs.patterns.pattern import Pattern
from skytwin_replay.runs.patterns.trials import Trials

_SPOT_RADIUS_M = 15.0
_LEAST_TARGETS = 3
_MOST_PLACES = 10
"""However many places a scene has, a lost flight is taken to choose among no more than these."""
_CHANCE_ASTRAY = 1 / 3
"""By chance, a failure goes astray as often as it stops short, or goes wrong at the right place."""
_MOST_EXAMPLES = 3


def destinations(trials: Trials, significance: float) -> list[Pattern]:
    """Return the patterns of where the policy goes. The second must hold without the first."""
    failed = trials.only(trials.failed)
    name, rows = _commonest_destination(failed)
    one = _one_place(name, failed.only(rows), trials, significance / 2)
    holds = _mostly_astray(
        np.delete(failed.astray, rows) if one else failed.astray, significance / 2
    )
    return list(filter(None, [one, _other_places(failed) if holds else None]))


def _commonest_destination(failed: Trials) -> tuple[str, Ints]:
    """Return the place or the spot that most tasks went to, in words, and those tasks' rows."""
    scenes = failed.results.scene
    named = scenes.paired(failed.place).rows()
    found = [(the(name), rows) for (_, name), rows in named.items() if name]
    unnamed = np.flatnonzero(failed.has_spot & ~failed.place.where(bool))
    for rows in scenes[unnamed].rows().values():
        ends_m = failed.place_m[unnamed[rows], :2]
        x_m, y_m = map(round, _densest_m(ends_m).tolist())
        is_there = np.hypot(ends_m[:, 0] - float(x_m), ends_m[:, 1] - float(y_m)) <= _SPOT_RADIUS_M
        found.append((f"within {_SPOT_RADIUS_M:g} m of ({x_m}, {y_m})", unnamed[rows[is_there]]))
    return max(found, key=lambda each: len(each[1]), default=("", unnamed))


def _densest_m(points_m: Floats) -> Floats:
    """Return the middle of the points in the fullest block of two by two cells of a grid."""
    columns, rows = (points_m // _SPOT_RADIUS_M).T
    blocks = (columns + 1j * rows)[:, None] + [0, 1j, 1, 1 + 1j]
    found, firsts, sizes = np.unique(blocks, return_index=True, return_counts=True)
    fullest = found[np.lexsort((firsts, -sizes))[0]]
    return np.asarray(np.median(points_m[(blocks == fullest).any(axis=1)], axis=0))


def _one_place(name: str, there: Trials, trials: Trials, significance: float) -> Pattern | None:
    """Test by target and not by task: mistaking one name in many tasks is only one mistake."""
    if not there:
        return None
    scene = there.results.scene.at(0)
    in_scene = trials.only(trials.results.scene.where(lambda each: each == scene))
    misled = _told(in_scene)[in_scene.place.where(bool) | in_scene.has_spot].counts()
    drawn = _told(there).counts()
    hits = sum(2 * count > misled[told] for told, count in drawn.items())
    if hits < _LEAST_TARGETS or 2 * hits <= len(misled):
        return None
    places = {*_told(in_scene).counts(), *filter(None, in_scene.place.counts())}
    chance = 1 / min(len(places) - 1, _MOST_PLACES)
    if len(misled) * binomial_tail(hits - 1, len(misled) - 1, chance) > significance:
        return None
    count, of = len(there), int(trials.failed.sum())
    noun = "targets" if there.results.target.where(bool).all() else "instructions"
    different = len(
        (there.results.target if noun == "targets" else there.results.instruction).counts()
    )
    text = (
        f"It goes to {name} when told to go elsewhere: in {count:,} of {of:,} failed tasks, "
        f"with {different:,} different {noun}."
    )
    return Pattern("one_place", text, count, of)


def _told(trials: Trials) -> Labels[str]:
    return trials.results.target.paired(trials.results.instruction).map(lambda p: p[0] or p[1])


def _mostly_astray(astray: Bools, significance: float) -> bool:
    count, of = int(astray.sum()), len(astray)
    return 2 * count > of and binomial_tail(count, of, _CHANCE_ASTRAY) <= significance


def _other_places(failed: Trials) -> Pattern:
    count, of = int(failed.astray.sum()), len(failed)
    text = f"It goes somewhere other than the place named, in {count:,} of {of:,} failed tasks."
    mistakes = failed.results.target.paired(failed.place).counts().most_common()
    named = ((target, place) for (target, place), _ in mistakes if target and place)
    examples = [f"{the(a)}, it went to {the(b)}" for a, b in islice(named, _MOST_EXAMPLES)]
    if examples:
        text += f" Told {'; told '.join(examples)}."
    return Pattern("other_places", text, count, of)
