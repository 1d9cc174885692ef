"""Finds that a policy goes to one place whatever it is told, or to places other than its target."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import product

from skytwin_core.utils.arrays import Vec3
from skytwin_replay.analysis.places import the
from skytwin_replay.runs.patterns.chance import binomial_tail
from skytwin_replay.runs.patterns.pattern import Pattern
from skytwin_replay.runs.patterns.trials import Trial, middle_of

_SPOT_RADIUS_M = 15.0
_LEAST_TARGETS = 3
_MOST_PLACES = 10
"""However many places a scene has, a lost flight is taken to choose among no more than these."""
_CHANCE_ASTRAY = 1 / 3
"""By chance, a failure goes astray as often as it stops short, or goes wrong at the right place."""
_MOST_EXAMPLES = 3


def destinations(trials: Sequence[Trial], significance: float) -> list[Pattern]:
    """Return the patterns of where the policy goes. The second must hold without the first."""
    failed = [trial for trial in trials if trial.failed]
    name, there = _commonest_destination(failed)
    one = _one_place(name, there, trials, significance / 2)
    explained = {trial.result.key for trial in there} if one else set()
    others = [trial for trial in failed if trial.result.key not in explained]
    holds = _mostly_astray(others, significance / 2)
    return list(filter(None, [one, _other_places(failed) if holds else None]))


def _commonest_destination(failed: Sequence[Trial]) -> tuple[str, list[Trial]]:
    """Return the place or the spot that most tasks went to, in words, and those tasks."""
    named: dict[tuple[str | None, str], list[Trial]] = defaultdict(list)
    unnamed: dict[str | None, list[tuple[Vec3, Trial]]] = defaultdict(list)
    for trial in failed:
        if trial.place:
            named[trial.result.scene, trial.place].append(trial)
        elif trial.place_m and math.isfinite(sum(trial.place_m)):
            unnamed[trial.result.scene].append((trial.place_m, trial))
    found = [(the(name), there) for (_, name), there in named.items()]
    for ends in unnamed.values():
        x_m, y_m = (round(axis) for axis in _densest_m([at_m for at_m, _ in ends])[:2])
        there = [trial for at_m, trial in ends if math.dist(at_m[:2], (x_m, y_m)) <= _SPOT_RADIUS_M]
        found.append((f"within {_SPOT_RADIUS_M:g} m of ({x_m}, {y_m})", there))
    return max(found, key=lambda each: len(each[1]), default=("", []))


def _densest_m(points_m: Sequence[Vec3]) -> Vec3:
    """Return the middle of the points in the fullest block of two by two cells of a grid."""
    blocks: dict[tuple[float, float], list[Vec3]] = defaultdict(list)
    for point_m in points_m:
        column, row = point_m[0] // _SPOT_RADIUS_M, point_m[1] // _SPOT_RADIUS_M
        for block in product((column, column + 1), (row, row + 1)):
            blocks[block].append(point_m)
    return middle_of(max(blocks.values(), key=len))


def _one_place(
    name: str, there: Sequence[Trial], trials: Sequence[Trial], significance: float
) -> Pattern | None:
    """Test by target and not by task: mistaking one name in many tasks is only one mistake."""
    if not there:
        return None
    in_scene = [trial for trial in trials if trial.result.scene == there[0].result.scene]
    misled = Counter(_told(trial) for trial in in_scene if trial.place or trial.place_m)
    drawn = Counter(map(_told, there))
    hits = sum(2 * count > misled[told] for told, count in drawn.items())
    if hits < _LEAST_TARGETS or 2 * hits <= len(misled):
        return None
    places = {*map(_told, in_scene), *(trial.place for trial in in_scene if trial.place)}
    chance = 1 / min(len(places) - 1, _MOST_PLACES)
    if len(misled) * binomial_tail(hits - 1, len(misled) - 1, chance) > significance:
        return None
    count, of = len(there), sum(trial.failed for trial in trials)
    noun = "targets" if all(trial.result.target for trial in there) else "instructions"
    different = len({t.result.target if noun == "targets" else t.result.instruction for t in there})
    text = (
        f"It goes to {name} when told to go elsewhere: in {count:,} of {of:,} failed tasks, "
        f"with {different:,} different {noun}."
    )
    return Pattern("one_place", text, count, of)


def _told(trial: Trial) -> str:
    return trial.result.target or trial.result.instruction


def _mostly_astray(failed: Sequence[Trial], significance: float) -> bool:
    count, of = sum(trial.astray for trial in failed), len(failed)
    return 2 * count > of and binomial_tail(count, of, _CHANCE_ASTRAY) <= significance


def _other_places(failed: Sequence[Trial]) -> Pattern:
    count, of = sum(trial.astray for trial in failed), len(failed)
    text = f"It goes somewhere other than the place named, in {count:,} of {of:,} failed tasks."
    mistakes = Counter((t.result.target, t.place) for t in failed if t.result.target and t.place)
    examples = [
        f"{the(target)}, it went to {the(place)}"
        for (target, place), _ in mistakes.most_common(_MOST_EXAMPLES)
    ]
    if examples:
        text += f" Told {'; told '.join(examples)}."
    return Pattern("other_places", text, count, of)
