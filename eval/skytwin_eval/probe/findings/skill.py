"""Findings about how well the policy flies: its hand-overs, its noise and its fit."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from skytwin_core.geometry.transforms import wrap
from skytwin_eval.probe.experiments.memory import Repeats
from skytwin_eval.probe.experiments.reference import Sample
from skytwin_eval.probe.experiments.stages import StageTests
from skytwin_eval.probe.findings.conventions import FEWEST
from skytwin_eval.probe.intervals import finding, in_words, mean_of, median_of, share_of
from skytwin_replay.runs.probes.result import ProbeFinding

_FAR_SHARE = 0.15
"""An answer is far from the expert's if it misses by more than this share of the expert's."""
_SAME_WAY_DEG = 3.0


def stage_transitions(
    tests: StageTests, samples: Sequence[Sample], repeats: Repeats
) -> Iterator[ProbeFinding]:
    """Yield a finding for each stage that the policy can fly, and mostly does not move on from."""
    flies = {(t.task, t.stage): t.passed for t in tests.trials if t.next_stage is None}
    for (task, stage, after), tries in tests.stuck.items():
        stuck = share_of([is_stuck for *_, is_stuck in tries])
        # With little noise, a flight that fails would fail every time.
        is_noisy = max(repeats.gaps_m, default=0.0) > tries[0][0].rules.tolerance_m / 5
        is_sure = stuck.interval[0] > 0.35 or (stuck.value > 0.5 and not is_noisy)
        within = [
            sample
            for sample in samples
            if sample.case.task.kind == task
            and (own := sample.case.stage_after(sample.step))
            and own.name == stage
            and sample.step + sample.expert.steps <= own.last
        ]
        follows = len(within) > 1 and float(np.median(_misses(within))) < _FAR_SHARE
        if not (is_sure and (flies.get((task, stage)) or follows)):
            continue
        can = "can fly" if flies.get((task, stage)) else "answers like the expert within"
        then = {True: " Started inside that stage, it flies it.", None: ""}.get(
            flies.get((task, after)), " Started inside that stage, it does not fly it either."
        )
        found = finding(
            "stage_transition",
            f"In {task or 'its task'}, it {can} the stage “{stage}”, and does not move on to "
            f"“{after}”. It came to the end and did not go on in {round(stuck.value * stuck.n)} of "
            f"{stuck.n} flights, or {in_words(stuck, '%')}.{then}",
            "See whether anything that it observes says that the stage is over. If not, give it a "
            "memory or the stage's own instruction. If so, train on more steps around the change.",
            "share of flights that did not move on",
            stuck,
        )
        yield replace(found, stages=(stage, after))


def noisy(repeats: Repeats, step_m: float, tests: StageTests) -> ProbeFinding | None:
    """Return a finding if two answers to one observation differ by enough to fail a flight.

    That is by more than a step or the rules' tolerance, or by a fifth of a step where flights of
    single stages fail too. For a choice among a few actions, it is most of the time.
    """
    if len(repeats.pairs) < FEWEST:
        return None
    advice = "Lower its sampling temperature, use more denoising steps, or average several answers."
    case, first, _ = repeats.pairs[0]
    if first.choice:
        share = share_of([one.choice != other.choice for _, one, other in repeats.pairs])
        if share.interval[0] <= 0.5:
            return None
        text = f"Asked twice, it chooses differently at {in_words(share, '%')} of {share.n} steps."
        return finding("noisy", text, advice, "share of choices that differ", share)
    gap = mean_of(repeats.gaps_m, least=0.0)
    failed = [trial for trial in tests.trials if not trial.passed]
    is_large = gap.interval[0] > min(step_m, math.sqrt(2) * case.rules.tolerance_m)
    if not (is_large or (gap.interval[0] > step_m / 5 and 4 * len(failed) > len(tests.trials))):
        return None
    text = (
        f"Two answers to one observation differ by {in_words(gap, 'm')}, over {gap.n} steps, "
        f"where the expert moves {step_m:.1f} m."
    )
    if failed:
        text += f" It failed {len(failed)} of {len(tests.trials)} short flights from the route."
    return finding("noisy", text, advice, "difference between two answers, in metres", gap)


def underfit(samples: Sequence[Sample], repeats: Repeats, gain: float) -> ProbeFinding | None:
    """Return a finding if most answers are far from the expert's, beyond noise and a known gain."""
    samples = [sample for sample in samples if sample.size_m > 0]
    if len(samples) < 2 * FEWEST or _has_own_pace(samples):
        return None
    noise_m = math.sqrt(np.mean(np.square(repeats.gaps_m or [0.0])) / 2)
    miss = median_of(_misses(samples, noise_m, gain))
    if miss.interval[0] <= _FAR_SHARE:
        return None
    return finding(
        "underfit",
        f"Even on the expert's own route, its usual answer misses the expert's by "
        f"{in_words(miss, '%')} of the expert's move and turn, over {miss.n} answers. No scale, "
        "axes, unit or name explains that.",
        "Train it for longer or on more demonstrations, and check that this is the checkpoint "
        "that you meant, with its inputs prepared as in training.",
        "miss over the size of the expert's answer",
        miss,
    )


def _has_own_pace(samples: Sequence[Sample]) -> bool:
    """Return whether it goes just the expert's way, so that its steps differ only in length."""
    errors_deg = [sample.direction_error_deg for sample in samples if sample.moves]
    return len(errors_deg) >= FEWEST and float(np.quantile(errors_deg, 0.75)) < _SAME_WAY_DEG


def _misses(samples: Sequence[Sample], noise_m: float = 0.0, gain: float = 1.0) -> list[float]:
    """Return how far each answer is from the expert's, less the noise, as a share of that.

    A known gain is taken out of a move or a turn, wherever that brings it nearer.
    """

    def miss(sample: Sample) -> float:
        own, expert = sample.answer, sample.expert
        moved_m = min(math.dist(own.move_m / by, expert.move_m) for by in (1.0, gain))
        turned_rad = min(abs(wrap(own.turn_rad / by - expert.turn_rad)) for by in (1.0, gain))
        gap_m = math.hypot(moved_m, turned_rad * sample.case.metres_per_rad)
        return math.sqrt(max(gap_m**2 - (noise_m / min(gain, 1.0)) ** 2, 0.0)) / sample.size_m

    return [miss(sample) for sample in samples if sample.size_m > 0]
