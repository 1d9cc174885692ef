"""Findings about what the policy attends to: its pictures, and the target's name."""

import math
from collections.abc import Sequence
from dataclasses import replace

from skytwin_core.utils.text import count
from skytwin_eval.probe.experiments.inputs import InputTests, Pair
from skytwin_eval.probe.experiments.names import NameTests
from skytwin_eval.probe.intervals import finding, in_words, mean_of, median_of
from skytwin_replay.analysis.places import the
from skytwin_replay.runs.probes.result import Estimate, Input, NameReading, ProbeFinding

FEWEST_PAIRS = 8
_NEGLIGIBLE = 1e-3
"""A change of less than this share of the expert's step is no change."""
_MOST_NAMES = 6


def ignores_image(tests: InputTests, step_m: float) -> ProbeFinding | None:
    """Return a finding if neither another picture nor another first picture moves the answer."""
    excess = _no_effect(tests, "image", step_m, FEWEST_PAIRS)
    if excess is None or (
        tests.pairs["first_image"] and not _no_effect(tests, "first_image", step_m, 2)
    ):
        return None
    return finding(
        "ignores_image",
        f"It answers the same whatever the picture is. A view from another place moves its answer "
        f"{in_words(excess, 'm', 3)} beyond its own noise, over {excess.n} steps.",
        "Check that the pictures reach the model under the names that it reads. If they do, it has "
        "learnt to fly by its state: train it with the state hidden or noisy, in more scenes.",
        "change beyond the noise, in metres",
        excess,
    )


def ignores_prompt(tests: InputTests, step_m: float) -> ProbeFinding | None:
    """Return a finding if another target does not move the answer, even on the way to it."""
    pairs = tests.pairs["prompt"]
    excess = _no_effect(tests, "prompt", step_m, FEWEST_PAIRS)
    if excess is None or not any(p.step in p.case.approach or not p.case.last_step for p in pairs):
        return None
    return finding(
        "ignores_prompt",
        "It answers the same whichever target it is given. Another target moves its answer "
        f"{in_words(excess, 'm', 3)} beyond its own noise, over {excess.n} steps.",
        "Check that the instruction, or the goal's picture, reaches the model. If it does, train "
        "on several targets from each start, so that only the instruction tells them apart.",
        "change beyond the noise, in metres",
        excess,
    )


def wrong_grounding(names: NameTests) -> ProbeFinding | None:
    """Return a finding if some names lead to other places.

    A name whose ways do not meet anywhere counts only if the policy gets as many others right.
    """
    readings = names.readings
    right = [name for name, reading in readings.items() if reading.is_right]
    located = {n: own for n, own in readings.items() if own.is_right is False and own.position_m}
    located = names.misheard | located
    lost = [own for n, own in readings.items() if own.is_right is False and n not in located]
    if not (located or 0 < len(lost) <= len(right)):
        return None
    wrong = [*located.values(), *lost]
    meanings = [_meaning(reading) for reading in list(located.values())[:_MOST_NAMES]]
    more = len(located) - len(meanings)
    meanings += [f"{count(more, 'more name')} for other places"] if more else []
    text = f"It takes {_listed(meanings)}. " if meanings else ""
    if lost:
        text += f"It sets off the wrong way for {_listed([the(own.name) for own in lost])}. "
    misses = [own.miss_deg for own in wrong]
    miss = misses[0] if len(misses) == 1 else median_of([own.value for own in misses])
    text += f"Its answers point {in_words(miss, '°', 0)} away from the right way. "
    sure = [name for name in right if names.is_sure(readings[name])]
    text += f"It gets {count(len(sure), 'other name')} right." if sure else ""
    advice = (
        "See whether these names are in its training data. If they are new, it needs "
        "demonstrations of them, or a model that finds a place by its look."
        if len(right) >= len(wrong)
        else "Check that its training data pairs each instruction with the right flight."
    )
    found = finding(
        "wrong_grounding", text.strip(), advice, "angle to the right way, in degrees", miss
    )
    return replace(found, targets=tuple(reading.name for reading in wrong))


def _no_effect(tests: InputTests, name: Input, step_m: float, fewest: int) -> Estimate | None:
    """Return the change beyond the noise, if it is shown to be nothing. Else return None.

    Failing to see an effect is not enough: the interval must also rule out one of half the noise.
    """
    pairs: Sequence[Pair] = tests.pairs[name]
    if len(pairs) < fewest or name in tests.refused:
        return None
    least_m = _NEGLIGIBLE * step_m
    excess = mean_of([pair.gap_m - pair.noise_m for pair in pairs])
    noise_m = [pair.noise_m for pair in pairs]
    if max(pair.gap_m for pair in pairs) > 2.5 * max(noise_m) + least_m:
        return None
    if max(noise_m) <= least_m:
        return excess
    half_m = excess.interval[1] - excess.value
    is_seen = excess.value > 1.3 * half_m + least_m  # About 99 %, as several inputs are tested.
    is_bounded = excess.interval[1] < 0.5 * math.fsum(noise_m) / len(pairs) + least_m
    return excess if not is_seen and (is_bounded or fewest < FEWEST_PAIRS) else None


def _meaning(reading: NameReading) -> str:
    if reading.place or reading.position_m is None:
        return f"“{reading.name}” for {the(str(reading.place))}"
    x, y = reading.position_m
    return f"“{reading.name}” for a spot near ({round(x)}, {round(y)})"


def _listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
