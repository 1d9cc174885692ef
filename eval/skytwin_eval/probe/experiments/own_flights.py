"""Whether the run itself shows that the policy does its tasks, however unlike the expert."""

from collections.abc import Sequence

import numpy as np

from skytwin_eval.probe.asking import AnswerPath, ProbeTrial, Questioner
from skytwin_eval.probe.cases import Case
from skytwin_eval.probe.experiments.memory import Repeats

_SHARES = (0.9, 0.5, 0.1)
"""How far into each flight an answer is checked."""
_MOST_FLIGHTS = 6
_ROUNDING_M = 1e-3


def own_flights(cases: Sequence[Case]) -> list[Case]:
    """Return the cases whose episodes name the policy that is probed."""
    return [case for case in cases if case.episode.metadata.flown.policy == case.spec.policy]


def own_successes(questioner: Questioner, cases: Sequence[Case], repeats: Repeats) -> int:
    """Return how many flights are this policy's own, if they cover every task and all succeeded.

    Else return 0. Other weights may have had its name, so it must also give their answers again.
    """
    own = own_flights(cases)
    if _tasks(own) != _tasks(cases) or not all(case.result.success for case in own):
        return 0
    limit_m = _ROUNDING_M + 3 * float(np.mean(repeats.gaps_m or [0.0]))
    checked, gaps_m = own[:_MOST_FLIGHTS], []
    reach = (questioner.left // len(checked) - 1) * questioner.stride
    for case in checked:
        decisions = case.episode.decisions
        if questioner.has_memory:
            decisions = tuple(d for d in decisions if d.step <= reach)
        decisions = tuple(d for d in decisions if d.step == questioner.aligned(d.step))
        some = [decisions[int(share * len(decisions))] for share in _SHARES if decisions]
        for decision in some:
            step = decision.step
            command = ProbeTrial(questioner, case).interface.interpret(decision.action, step)
            then = AnswerPath.of(command, case.flown.states[step].observed, None)
            now = questioner.answer(case, case.flown, step)
            gaps_m.append(now.gap_m(then, case) if now else np.inf)
    return len(own) if gaps_m and max(gaps_m) <= limit_m else 0


def _tasks(cases: Sequence[Case]) -> set[tuple[str | None, str | None]]:
    return {(case.task.kind, case.target) for case in cases}
