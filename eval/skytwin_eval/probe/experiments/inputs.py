"""One input changed: how far the answer moves, beside how far it moves when asked again."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, zip_longest

import numpy as np

from skytwin_eval.probe.asking import AnswerPath, Questioner
from skytwin_eval.probe.cases import Case
from skytwin_eval.probe.changes import InputChange, changes_for, made_up_pictures
from skytwin_eval.probe.experiments.memory import Repeats
from skytwin_eval.probe.experiments.reference import telling_steps
from skytwin_eval.probe.intervals import is_positive, mean_of, share_of
from skytwin_hil.flight.history import History
from skytwin_replay.runs.probes.result import Input, InputEffect

FEWEST_PAIRS = 8
_ENOUGH_REPEATS = 6
_MAIN_INPUTS = ("image", "prompt")
_NEGLIGIBLE = 1e-3
"""A change of less than this share of the expert's step does not show that an input is used."""
_OVER_NOISE = 2.5
_ROUNDING_M = 1e-9


@dataclass(frozen=True, eq=False)
class Pair:
    """The answers at one step, with an input as it was and changed."""

    case: Case
    step: int
    usual: AnswerPath
    changed: AnswerPath
    noise_m: float
    """How far asking again moved the answer. It is zero where one seed gives one answer."""

    @property
    def gap_m(self) -> float:
        return self.usual.gap_m(self.changed, self.case)


@dataclass(eq=False)
class InputTests:
    """The pairs so far for each input, and the steps that are still to be asked at."""

    cases: Sequence[Case]
    pairs: dict[Input, list[Pair]] = field(default_factory=lambda: defaultdict(list))
    refused: set[Input] = field(default_factory=set)
    """The inputs that the policy failed on once they were changed. So it does read them."""
    asked: set[tuple[Case, int]] = field(default_factory=set)
    made_up: dict[str, bool] = field(default_factory=dict)
    """Whether each made-up picture that was tried changed the answer."""

    def ask(self, questioner: Questioner, repeats: Repeats) -> None:
        """Change each input at one step after another, until the queries run out."""
        for case, history, step in self._steps(questioner):
            if (case, step) in self.asked or 3 * questioner.cost(step) > questioner.left:
                continue
            self.asked.add((case, step))
            usual = questioner.answers(case, history, [step])
            noise_m = self._noise_m(questioner, repeats, case, history, step, usual)
            for change in changes_for(case, history, step, self.cases) if step in usual else ():
                if change.input in _MAIN_INPUTS:
                    self._pair(questioner, case, history, step, change, usual, noise_m)
                elif len(self.asked) % 2:
                    early = min(step, 3 * questioner.stride) if questioner.has_memory else step
                    self._pair(questioner, case, history, early, change, usual, noise_m)

    def try_made_up_pictures(self, questioner: Questioner) -> None:
        """Show pictures that are unlike any view, as a policy may react only to a rare sight."""
        pairs = self.pairs["image"][: 2 if questioner.follows_seed else FEWEST_PAIRS]
        noise_m = max(pair.noise_m for pair in self.pairs["image"])
        if (
            questioner.follows_seed
        ):  # A GPU's rounding may still differ from one answer to the next.
            noise_m = max(_gaps_m(questioner, pairs, InputChange("image", "No change")))
        for change in made_up_pictures():
            gaps_m = _gaps_m(questioner, pairs, change)
            is_seen = max(gaps_m) > _OVER_NOISE * noise_m + _ROUNDING_M
            if not (is_seen or questioner.follows_seed) and len(pairs) > 1:
                is_seen = is_positive(mean_of(np.subtract(gaps_m, [p.noise_m for p in pairs])))
            self.made_up[change.label] = is_seen

    def is_unmoved_by(self, name: Input, step_m: float) -> bool:
        """Return whether an input was changed, and no answer moved by much more than the noise."""
        pairs = self.pairs[name]
        if not pairs or name in self.refused:
            return False
        most_m = _OVER_NOISE * max(pair.noise_m for pair in pairs) + negligible_m(step_m)
        return max(pair.gap_m for pair in pairs) <= most_m

    def effects(self) -> tuple[InputEffect, ...]:
        return tuple(_effect(name, own) for name, own in self.pairs.items() if len(own) > 1)

    def _steps(self, questioner: Questioner) -> Iterator[tuple[Case, History, int]]:
        """Yield steps of each case in turns. Every other case begins away from its approach."""
        lists = []
        for number, case in enumerate(self.cases):
            history = _history_of(case)
            steps = list(telling_steps(case, questioner.stride))
            if not case.last_step:
                steps = list(reversed(range(len(history.states))))
            elif number % 2 and not (questioner.has_memory or case.task.is_search):
                steps.insert(0, steps.pop(min(2 + number // 2 % 5, len(steps) - 1)))
            # Rounded up, so that a step of the approach does not fall back into the turn before it.
            later = (min(step + questioner.stride - 1, max(steps)) for step in steps)
            steps = list(map(questioner.aligned, later)) if questioner.has_memory else steps
            lists.append([(case, history, step) for step in steps])
        return (entry for turn in zip_longest(*lists) for entry in turn if entry)

    def _noise_m(
        self,
        questioner: Questioner,
        repeats: Repeats,
        case: Case,
        history: History,
        step: int,
        usual: dict[int, AnswerPath],
    ) -> dict[int, float]:
        """Ask again, unless the policy has shown no noise, and return the noise by step."""
        if repeats.is_noisy or len(repeats.pairs) < _ENOUGH_REPEATS or not questioner.follows_seed:
            again = questioner.answers(case, history, [step], seed=1)
            both = [at for at in again if at in usual]
            repeats.pairs += [(case, usual[at], again[at]) for at in both]
            if not questioner.follows_seed:
                return {at: usual[at].gap_m(again[at], case) for at in both}
        return dict.fromkeys(usual, 0.0)

    def _pair(
        self,
        questioner: Questioner,
        case: Case,
        history: History,
        step: int,
        change: InputChange,
        usual: dict[int, AnswerPath],
        noise_m: dict[int, float],
    ) -> None:
        changed = questioner.answers(case, history, [step], change)
        if step not in changed:
            self.refused.add(change.input)
        own = self.pairs[change.input]
        new = (changed.keys() & noise_m.keys()) - {pair.step for pair in own if pair.case is case}
        own += [Pair(case, at, usual[at], changed[at], noise_m[at]) for at in sorted(new)]


def negligible_m(step_m: float) -> float:
    return _NEGLIGIBLE * step_m


def _gaps_m(questioner: Questioner, pairs: Sequence[Pair], change: InputChange) -> list[float]:
    """Return how far another change moves each pair's usual answer. A failure is infinitely far."""
    gaps_m = []
    for case, own in groupby(pairs, lambda pair: pair.case):
        usual = {pair.step: pair.usual for pair in own}
        changed = questioner.answers(case, _history_of(case), list(usual), change)
        gaps_m += [
            usual[at].gap_m(changed[at], case) if at in changed else math.inf for at in usual
        ]
    return gaps_m


def _history_of(case: Case) -> History:
    return case.reference if case.last_step else case.flown


def _effect(name: Input, pairs: Sequence[Pair]) -> InputEffect:
    choices = [pair.usual.choice != pair.changed.choice for pair in pairs if pair.usual.choice]
    return InputEffect(
        name,
        mean_of([pair.usual.moved_m(pair.changed) for pair in pairs], least=0.0),
        mean_of([math.degrees(pair.usual.turned_rad(pair.changed)) for pair in pairs], least=0.0),
        mean_of([pair.gap_m - pair.noise_m for pair in pairs]),
        share_of(choices) if choices else None,
    )
