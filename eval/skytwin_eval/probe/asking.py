"""Putting questions to a policy within a budget, so that none disturbs the next."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate
from pathlib import Path

import numpy as np

from skytwin_core.geometry.transforms import Pose, wrap
from skytwin_core.utils.arrays import Floats
from skytwin_eval.probe.cases import Case
from skytwin_eval.probe.changes import InputChange
from skytwin_hil.flight.history import History
from skytwin_hil.flight.runner import call_policy
from skytwin_hil.interfaces import make_interface
from skytwin_hil.policies.base import Policy
from skytwin_hil.policies.seeding import seeded
from skytwin_hil.policies.watchdog import PolicyThread
from skytwin_hil.vehicles.errors import PolicyError, PolicyStallError, ServerError
from skytwin_hil.vehicles.types import Command, VehicleState
from skytwin_replay.episode.episode import Ending, Event


class OutOfQueriesError(Exception):
    """An experiment has used its share of the budget."""


@dataclass(frozen=True, eq=False)
class AnswerPath:
    """An answer as the poses that it would lead through, from the pose at which it was given."""

    poses: tuple[Pose, ...]
    turn_rad: float
    """The whole turn, with an angle that the policy gave as a change taken as it was given."""
    heading: float | None = None
    """The number that the policy gave as its heading, if it gave one in place of a turn."""
    choice: str | None = None
    reply: str | None = None

    @staticmethod
    def of(command: Command, start: Pose, reply: str | None) -> "AnswerPath":
        """Return the steps that a command would fly, before any averaging with earlier chunks."""
        moves = (command.plan or command.moves)[: len(command.moves)]
        poses = tuple(accumulate(moves, lambda pose, move: move.target(pose), initial=start))
        turn_rad = sum(
            wrap(move.yaw_rad - before.yaw_rad) if move.kind == "absolute" else move.yaw_rad
            for move, before in zip(moves, poses, strict=False)
        )
        heading = moves[-1].yaw_rad if moves and moves[-1].kind == "absolute" else None
        choice = command.record if isinstance(command.record, str) else None
        return AnswerPath(poses, turn_rad, heading, choice, reply)

    @property
    def steps(self) -> int:
        return len(self.poses) - 1

    @property
    def move_m(self) -> Floats:
        return self.poses[-1].position_m - self.poses[0].position_m

    def moved_m(self, other: "AnswerPath") -> float:
        """Return the distance between the ends of two answers from one pose."""
        return float(np.linalg.norm(self.move_m - other.move_m))

    def turned_rad(self, other: "AnswerPath") -> float:
        return abs(wrap(self.turn_rad - other.turn_rad))

    def gap_m(self, other: "AnswerPath", case: Case) -> float:
        """Return how far two answers differ, with a turn counted as the rules count it."""
        return math.hypot(self.moved_m(other), self.turned_rad(other) * case.metres_per_rad)


@dataclass(eq=False)
class Questioner:
    """A loaded policy, what is known of how it must be asked, and the count of its queries."""

    policy: Policy
    thread: PolicyThread
    budget: int
    on_query: Callable[[float], None] = lambda count: None
    queries: int = 0
    limit: int = field(init=False)
    """The count at which the present experiment must end."""
    stride: int = 1
    """The steps that are flown for each answer."""
    has_memory: bool = True
    """Until it is shown to have none, it is brought to each step by its history."""
    follows_seed: bool = False
    """Whether one seed gives one answer. Then a change can be measured without the noise."""
    forget: Callable[[], None] = lambda: None
    """Clears the state of a policy that has no reset of its own."""
    errors: list[str] = field(default_factory=list)
    """What the policy raised, or answered that cannot be flown."""
    known: dict[History, dict[int, AnswerPath]] = field(default_factory=dict)
    """The answers to unchanged questions, by history and step. They are not asked again."""

    def __post_init__(self) -> None:
        self.limit = self.budget

    @property
    def left(self) -> int:
        return self.limit - self.queries

    @contextmanager
    def within(self, queries: float) -> Iterator[None]:
        """Run a block, and end it quietly when it has sent this many queries."""
        outer, self.limit = self.limit, min(self.queries + int(queries), self.limit)
        try:
            yield
        except OutOfQueriesError:
            pass
        finally:
            self.limit = outer

    def aligned(self, step: int) -> int:
        """Return the latest step, up to this one, at which the policy can be asked."""
        return step - step % self.stride if self.has_memory else step

    def cost(self, step: int) -> int:
        """Return the number of queries that one answer at a step takes."""
        return step // self.stride + 1 if self.has_memory else 1

    def answer(
        self,
        case: Case,
        history: History,
        step: int,
        change: InputChange | None = None,
        seed: int = 0,
    ) -> AnswerPath | None:
        """Return the answer at a step, or None if the policy failed to give one."""
        return self.answers(case, history, [step], change, seed).get(step)

    def answers(
        self,
        case: Case,
        history: History,
        steps: Sequence[int],
        change: InputChange | None = None,
        seed: int = 0,
    ) -> dict[int, AnswerPath]:
        """Return the answers at some steps. With a memory, those on the way there come too."""
        is_usual = change is None and seed == 0
        known = self.known.setdefault(history, {}) if is_usual else {}
        new = [step for step in steps if step not in known]
        if not self.has_memory:
            for step in new:
                if answer := ProbeTrial(self, case, change, seed).ask(history, step):
                    known[step] = answer
            return {step: known[step] for step in steps if step in known}
        if new and self.cost(max(new)) > self.left:
            raise OutOfQueriesError
        if new:
            known |= ProbeTrial(self, case, change, seed).follow(history, max(new))
        return {step: answer for step, answer in known.items() if step <= max(steps)}


class ProbeTrial:
    """One episode as the policy sees it: a reset, and then questions in the order of their steps.

    To SkyTwin's own kinds of policy, it stands for the flight.
    """

    path: Path | None = None
    ending: Ending | None = None
    is_real = False

    def __init__(
        self, questioner: Questioner, case: Case, change: InputChange | None = None, seed: int = 0
    ) -> None:
        self._questioner, self._change, self._seed = questioner, change, seed
        self.spec, self.task = case.spec, (change and change.task) or case.task
        config = case.spec.interface
        if change and change.task_fields is not None and "task_fields" in config.settings:
            config = replace(config, settings=config.settings | {"task_fields": change.task_fields})
        self.interface = make_interface(config, self.task, case.scene)
        self.listeners: list[Callable[[VehicleState | Event], None]] = []
        self.step_count, self.target = 0, case.reference.states[0].observed
        self.command: Command | None = None
        """What the latest answer means, as it would be flown."""
        self._has_started = False

    def follow(self, history: History, last: int) -> dict[int, AnswerPath]:
        """Ask at every decision of a history up to a step, and return the answers by step."""
        answers = {}
        for step in [*range(0, last, self._questioner.stride), last]:
            if (answer := self.ask(history, step)) is None:
                break
            answers[step] = answer
        return answers

    def ask(self, history: History, step: int) -> AnswerPath | None:
        """Return the answer at a step, or None if the policy raised or answered nonsense.

        A stall, or a server's failure, is raised: the policy cannot be asked any more.
        """
        questioner, spec = self._questioner, self.spec
        if questioner.left <= 0:
            raise OutOfQueriesError
        readings = replace(history.readings(step), defers_depth=True)
        self.step_count, self.target = step, readings.pose
        observation = self.interface.observe(
            self._change.alter(readings) if self._change else readings
        )
        for listener in self.listeners:
            listener(history.states[step])
        policy = questioner.policy
        call = partial(call_policy, policy, questioner.thread)
        questioner.queries += 1
        questioner.on_query(1)
        try:
            with seeded(spec.seed + self._seed * 1_000_003 + step):
                if not self._has_started:
                    self._has_started = True
                    questioner.forget()
                    call(
                        partial(policy.start, observation, self), spec.warm_up_timeout_s, "warm up"
                    )
                answer = call(partial(policy.act, observation), spec.policy_timeout_s, "answer")
            # A flight may have been given more steps than this interface allows.
            room = max(self.interface.step_budget - 1, 0)
            self.command = self.interface.interpret(answer.action, min(step, room))
        except (PolicyStallError, ServerError):
            raise
        except PolicyError as error:
            questioner.errors.append(str(error))
            return None
        return AnswerPath.of(self.command, readings.pose, answer.reply)
