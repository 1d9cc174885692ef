"""Findings about what the policy attends to: its pictures, and the target's name."""

import math
from collections.abc import Sequence
from dataclasses import replace

from skytwin_core.utils.text import count
from skytwin_eval.probe.experiments.inputs import FEWEST_PAIRS, InputTests, Pair, negligible_m
from skytwin_eval.probe.experiments.names import NameTests
from skytwin_eval.probe.intervals import finding, in_words, is_positive, mean_of, median_of
from skytwin_replay.analysis.places import the
from skytwin_replay.runs.probes.result import Estimate, Input, NameReading, ProbeFinding

_MOST_NAMES = 6


def ignores_image(tests: InputTests, step_m: float) -> ProbeFinding | None:
    """Return a finding if no other picture, first picture or made-up picture moves the answer."""
    excess = _no_effect(tests, "image", step_m, FEWEST_PAIRS)
    if excess is None or (
        tests.pairs["first_image"] and not _no_effect(tests, "first_image", step_m, 2)
    ):
        return None
    if any(tests.made_up.values()):
        return None
    tried = f" It was also shown {_listed(list(tests.made_up))}." if tests.made_up else ""
    return finding(
        "ignores_image",
        "It answers the same, within its own noise, with every picture that was tried. A view from "
        f"another place moves its answer {in_words(excess, 'm', 3)} beyond that noise, over "
        f"{excess.n} steps.{tried}",
        "If it is meant to use its pictures, check that they reach the model under the names that "
        "it reads. If they do, train it with the state hidden or noisy, in more scenes.",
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
    if len(pairs) < fewest or not tests.is_unmoved_by(name, step_m):
        return None
    least_m = negligible_m(step_m)
    excess = mean_of([pair.gap_m - pair.noise_m for pair in pairs])
    noise_m = [pair.noise_m for pair in pairs]
    if max(noise_m) <= least_m:
        return excess
    is_seen = is_positive(excess, least_m)
    is_bounded = excess.interval[1] < 0.5 * math.fsum(noise_m) / len(pairs) + least_m
    return excess if not is_seen and (is_bounded or fewest < FEWEST_PAIRS) else None


def _meaning(reading: NameReading) -> str:
    if reading.place or reading.position_m is None:
        return f"“{reading.name}” for {the(str(reading.place))}"
    x, y = reading.position_m
    return f"“{reading.name}” for a spot near ({round(x)}, {round(y)})"


def _listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
