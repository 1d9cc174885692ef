"""The first experiment: how noisy the policy is, and whether its history changes its answers."""

import copy
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from skytwin_core.utils.errors import SkyTwinError
from skytwin_eval.probe.asking import AnswerPath, ProbeTrial, Questioner
from skytwin_eval.probe.cases import Case
from skytwin_hil.policies.base import Policy
from skytwin_hil.policies.python.adapter import UserPolicy

SAME_M = 1e-4
"""Answers that differ by less are the same, but for rounding."""
_CHECKS = 6
_LEAK_CHECKS = 7
_PLAIN = (int, float, str, list, tuple, dict, set, deque, np.ndarray, np.generic, type(None))
_LARGEST_STATE_BYTES = 2**20


@dataclass(eq=False)
class Repeats:
    """Pairs of answers to one observation, and what they show of the policy's state."""

    pairs: list[tuple[Case, AnswerPath, AnswerPath]] = field(default_factory=list)
    has_memory: bool | None = None
    floor_m: float | None = None
    """A difference between answers that is more than noise."""
    leaks: bool = False
    """Whether it carries something from one episode to the next, which nothing here can clear."""

    @property
    def gaps_m(self) -> list[float]:
        return [first.gap_m(second, case) for case, first, second in self.pairs]

    @property
    def is_noisy(self) -> bool:
        return max(self.gaps_m, default=0.0) > SAME_M


def meet(questioner: Questioner, case: Case, repeats: Repeats) -> None:
    """Ask the first question three times, to learn the policy's stride and its noise."""
    first = questioner.answer(case, case.reference, 0)
    if first is None:
        raise SkyTwinError(f"{questioner.errors[-1]} That was its first question, unchanged.")
    questioner.stride = max(first.steps, 1)
    again = ProbeTrial(questioner, case).ask(case.reference, 0)
    questioner.follows_seed = again is not None and first.gap_m(again, case) <= SAME_M
    if other := questioner.answer(case, case.reference, 0, seed=1):
        repeats.pairs.append((case, first, other))


def look_for_memory(
    questioner: Questioner, cases: Sequence[Case], repeats: Repeats, until: int | None = None
) -> None:
    """Take the policy along one route, and ask at some of its steps again with no history.

    With `until`, it is taken along the case's own flight, as far as that step.
    """
    checks = max(min(_CHECKS, questioner.left // 6), 1)
    reach = (questioner.left - 2 * checks - 3) * questioner.stride

    def stages_reached(case: Case) -> tuple[int, int]:
        return sum(stage.first < reach for stage in case.stages), min(case.last_step, reach)

    case = max(cases, key=stages_reached)
    history = case.reference if case.last_step and until is None else case.flown
    last = min((case.last_step or len(history.states) - 1) if until is None else until, reach)
    warm = questioner.answers(case, history, [questioner.aligned(max(last, 0))])
    later = list(warm)[1:]
    checked = dict.fromkeys(later[-1 - n * len(later) // checks] for n in range(checks) if later)
    gaps_m, noise_m = {}, {}
    for step in [0, *checked] if warm else ():
        cold, again = (
            ProbeTrial(questioner, case, seed=seed).ask(history, step) for seed in (0, 1)
        )
        if cold and again:
            gaps_m[step], noise_m[step] = warm[step].gap_m(cold, case), cold.gap_m(again, case)
    if len(gaps_m) < 2:
        return
    # A choice among a few actions can be the same twice by chance.
    questioner.follows_seed &= gaps_m.get(0, 0.0) <= SAME_M
    floor_m = SAME_M + (0.0 if questioner.follows_seed else 3 * float(np.mean([*noise_m.values()])))
    gaps_m.pop(0, None)
    questioner.has_memory = repeats.has_memory = max(gaps_m.values()) > floor_m
    repeats.floor_m = floor_m


def look_for_leak(questioner: Questioner, repeats: Repeats) -> None:
    """Ask the first question again. If the first answers never come back, state has carried over.

    It is asked several times, as a policy may choose at random between two ways.
    """
    if repeats.floor_m is None or not repeats.pairs:
        return
    case, *before = repeats.pairs[0]
    for seed in range(_LEAK_CHECKS):
        now = ProbeTrial(questioner, case, seed=seed).ask(case.reference, 0)
        if (
            not now
            or now.choice
            or min(now.gap_m(then, case) for then in before) <= 2 * repeats.floor_m
        ):
            return
    repeats.leaks = True


def state_clearer(policy: Policy) -> Callable[[], None]:
    """Return a function that makes an object with no `reset` as it was when it was loaded.

    It puts back the attributes that are plain data. Models and random generators are left alone.
    """
    instance = policy.owned_object if isinstance(policy, UserPolicy) else None
    if hasattr(instance, "reset") or not hasattr(instance, "__dict__"):
        return lambda: None

    def copied(value: object) -> object:
        is_weights = getattr(value, "nbytes", 0) > _LARGEST_STATE_BYTES
        return value if is_weights else copy.copy(value)

    attributes = vars(instance)
    loaded = {name: copied(kept) for name, kept in attributes.items() if isinstance(kept, _PLAIN)}

    def clear() -> None:
        for name in [name for name, value in attributes.items() if isinstance(value, _PLAIN)]:
            if name in loaded:
                attributes[name] = copied(loaded[name])
            else:
                del attributes[name]

    return clear
