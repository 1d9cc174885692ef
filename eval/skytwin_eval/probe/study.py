"""A whole probe of one loaded policy: the experiments in order, and what they find together."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.text import count
from skytwin_eval.probe.asking import Questioner
from skytwin_eval.probe.cases import Case
from skytwin_eval.probe.experiments import memory, pace, reference, step
from skytwin_eval.probe.experiments.inputs import FEWEST_PAIRS, InputTests
from skytwin_eval.probe.experiments.names import NameTests
from skytwin_eval.probe.experiments.own_flights import own_flights, own_successes
from skytwin_eval.probe.experiments.stages import StageTests
from skytwin_eval.probe.findings import conventions, inputs, skill
from skytwin_replay.runs.probes.result import Probe, ProbedStep, ProbeFinding, Reliance

_MEMORY, _REFERENCE, _INPUTS, _NAMES, _STEP = 0.15, 0.27, 0.18, 0.3, 0.06
"""The most of the budget that each experiment takes. The stages get what the others leave."""
_OWN_FLIGHTS = 0.06
_MOST_STEPS = 3
_WHATEVER_THE_OUTCOME = ("ignores_image", "ignores_prompt", "noisy")
"""The findings that do not rest on a difference from the expert."""
_INPUT_WORDS = {"image": "its pictures", "prompt": "the target"}


@dataclass(eq=False)
class Study:
    """The measurements so far. They give a result at any time, so an interruption loses nothing."""

    questioner: Questioner
    cases: Sequence[Case]
    repeats: memory.Repeats = field(default_factory=memory.Repeats)
    inputs: InputTests = field(init=False)
    names: NameTests = field(default_factory=NameTests)
    stages: StageTests = field(default_factory=StageTests)
    steps: list[ProbedStep] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    successes: int = 0
    """The policy's own flights in the run, if they show that it does every task."""
    has_own_pace: bool = False
    """Whether its steps differ from the expert's by a speed of its choice, and not a factor."""

    def __post_init__(self) -> None:
        self.inputs = InputTests(self.cases)

    def run(self) -> None:
        """Run every experiment, the most telling first."""
        questioner, cases, budget = self.questioner, self.cases, self.questioner.budget
        self._meet(cases, max(_MEMORY * budget, min(budget / 3, 12)))
        if self.repeats.leaks:
            return
        # A search may take any way, so changed inputs tell more than more steps of the expert's.
        queries = max(_INPUTS * budget, 30)
        if not questioner.has_memory and all(case.task.is_search for case in cases):
            queries += _REFERENCE * budget
        else:
            with questioner.within(_REFERENCE * budget):
                reference.ask_along_reference(questioner, cases)
        with questioner.within(queries):
            self.inputs.ask(questioner, self.repeats)
        samples = reference.samples_of(questioner, cases)
        if self.inputs.is_unmoved_by("image", self._step_m(samples)):
            with questioner.within(questioner.left):
                self.inputs.try_made_up_pictures(questioner)
        with questioner.within(max(_OWN_FLIGHTS * budget, 18)):
            self.successes = own_successes(questioner, cases, self.repeats)
        self.names.judge(samples)
        doubted = self.names.doubted
        # Its turns steer the search for a name's meaning, so they must be sound.
        if not conventions.turn_units([s for s in samples if s.case.target not in doubted], 1.0):
            with questioner.within(_NAMES * budget):
                self.names.ask(questioner, samples, cases)
        understood = [case for case in cases if case.target not in self.names.doubted]
        with questioner.within(questioner.left - _STEP * budget):
            self._check_pace(understood, samples)
            self.stages.fly(questioner, understood or cases)
        self._probe_failures()
        if not questioner.follows_seed:  # Only more answers can tell a small effect from its noise.
            with questioner.within(questioner.left):
                self.inputs.ask(questioner, self.repeats)

    def run_at(self, asked: int) -> None:
        """Probe one step of the first case."""
        questioner, case = self.questioner, self.cases[0]
        step.decision_step(questioner, case, asked)
        self._meet([case], questioner.budget / 2, asked)
        at = step.decision_step(questioner, case, asked)
        self._probe_step(case, at)

    def result(self, policy: str) -> Probe:
        questioner, repeats = self.questioner, self.repeats
        samples = reference.samples_of(questioner, self.cases)
        effects, moved_m = self.inputs.effects(), [a.moved_m(b) for _, a, b in repeats.pairs]
        found = () if repeats.leaks else self._findings(samples)
        harmless = {finding: why for finding in found if (why := self._why_harmless(finding))}
        no_findings = (f"{why}, so this is no finding. {f.text}" for f, why in harmless.items())
        return Probe(
            queries=questioner.queries,
            budget=questioner.budget,
            policy=policy,
            interface=self.cases[0].spec.interface.kind,
            episodes=tuple(case.result.name for case in self.cases),
            has_memory=repeats.has_memory,
            noise_m=float(np.mean(moved_m)) if moved_m and not repeats.leaks else None,
            along_reference=reference.along_reference(samples),
            reliance_m=Reliance(**{effect.input: effect.moved_m.value for effect in effects}),
            findings=tuple(finding for finding in found if finding not in harmless),
            effects=effects,
            names=self.names.established(),
            stages=tuple(self.stages.trials),
            steps=tuple(self.steps),
            notes=(*self.notes, *self._policy_notes(), *no_findings),
        )

    def gaps(self) -> tuple[str, ...]:
        """Return what a whole probe could not establish, and why."""
        if self.repeats.leaks:
            return ()
        notes, samples = [], reference.samples_of(self.questioner, self.cases)
        more = "A larger --budget would tell."
        if not any(case.last_step for case in self.cases):
            notes.append("No task has a reference route, so nothing is compared with an expert.")
        elif len(samples) < 2 * conventions.FEWEST:
            notes.append(f"Too few answers were compared with the expert's to judge them. {more}")
        for name in ("image", "prompt"):
            if len(self.inputs.pairs[name]) < FEWEST_PAIRS and name not in self.inputs.refused:
                why = "There were too few queries, or nothing to change it to."
                notes.append(f"Whether it attends to {_INPUT_WORDS[name]} is not known. {why}")
        if self.names.is_cut_short:
            notes.append(f"Not every name that is in doubt was traced to a place. {more}")
        if any(case.stages for case in self.cases) and not self.stages.trials:
            notes.append(f"No stage was flown. {more}")
        if stages := ", ".join(f"“{stage}”" for stage in self.stages.unconfirmed):
            notes.append(
                f"Started near the end of {stages}, it did not move on, but the queries did not "
                f"last to fly that after its history. {more}"
            )
        return tuple(notes)

    def _meet(self, cases: Sequence[Case], queries: float, until: int | None = None) -> None:
        with self.questioner.within(self.questioner.left):
            memory.meet(self.questioner, cases[0], self.repeats)
        with self.questioner.within(queries):
            memory.look_for_memory(self.questioner, cases, self.repeats, until)
        with self.questioner.within(self.questioner.left):
            memory.look_for_leak(self.questioner, self.repeats)

    def _check_pace(self, cases: Sequence[Case], samples: Sequence[reference.Sample]) -> None:
        """If its steps differ by a steady factor, and none of its own flights failed, ask why."""
        routed = [case for case in cases if case.stages]
        scale = conventions.step_scale([sample for sample in samples if sample.case in routed])
        has_failed = any(case.result.success is False for case in own_flights(self.cases))
        if scale and not (has_failed or self.successes):
            self.has_own_pace = pace.is_own_pace(self.questioner, routed, scale)

    def _step_m(self, samples: Sequence[reference.Sample]) -> float:
        return reference.usual_step_m(samples) or float(self.questioner.stride)

    def _probe_failures(self) -> None:
        """Probe the step at which each of a few flights went wrong, or else one's approach."""
        questioner, wanted = self.questioner, []
        for case in self.cases:
            diagnosis = case.result.diagnosis
            try:
                if case.result.success is False and diagnosis and diagnosis.step is not None:
                    # The cause's step is the first that is wrong, so the answer came before it.
                    at = step.decision_step(questioner, case, max(diagnosis.step - 1, 0))
                    wanted.append((case, at))
                elif case is self.cases[-1] and not wanted:
                    at = min(case.approach[0], len(case.flown.states) - 1)
                    wanted.append((case, step.decision_step(questioner, case, at)))
            except SkyTwinError as error:
                self.notes.append(str(error))
        wanted.sort(key=lambda entry: questioner.cost(entry[1]))
        for number, (case, at) in enumerate(wanted[:_MOST_STEPS]):
            queries = step.USUAL_QUESTIONS * questioner.cost(at)
            if number == 0 or queries <= questioner.left:
                with questioner.within(queries):
                    self._probe_step(case, at)

    def _probe_step(self, case: Case, at: int) -> None:
        probed = step.probe_step(self.questioner, case, at, self.cases)
        self.steps += [probed] if probed else []
        if probed is None or (probed.heat_map is None and case.flown.cameras.mounts):
            self.notes.append(
                f"Step {at} of {case.result.name} has no heat map: the policy failed there, or "
                f"too few queries were left, at {self.questioner.cost(at)} for each answer."
            )

    def _findings(self, samples: Sequence[reference.Sample]) -> tuple[ProbeFinding, ...]:
        """Return the findings. One that another explains is left out."""
        step_m = self._step_m(samples)
        # A search may take any way, so differing from the expert's is no fault.
        routed = [sample for sample in samples if not sample.case.task.is_search]
        is_privileged = self.cases[0].spec.policy.kind == "expert"
        noise = skill.noisy(self.repeats, step_m, self.stages)
        # So much noise would hide what an input does.
        is_moot = is_privileged or (noise and not self.questioner.follows_seed)
        blind = None if is_moot else inputs.ignores_image(self.inputs, step_m)
        deaf = None if is_moot else inputs.ignores_prompt(self.inputs, step_m)
        # Wrong axes cannot make the ways from all sides meet at one spot.
        located = {name for name, own in self.names.readings.items() if own.position_m}
        bearings = [
            b for name, own in self.names.bearings.items() for b in own if name not in located
        ]
        axes = conventions.axes([s for s in samples if s.case.target not in located], bearings)
        names = None if axes or deaf or noise else inputs.wrong_grounding(self.names)
        doubted = set() if axes else self.names.doubted
        understood = [sample for sample in routed if sample.case.target not in doubted]
        scale = None if axes else conventions.step_scale(understood)
        gain = scale.gain.value if scale else 1.0
        turns = conventions.turn_units(understood, gain)
        found = [
            axes,
            turns,
            conventions.action_scale(scale) if scale else None,
            deaf,
            names,
            noise,
        ]
        # If most names lead elsewhere, the others may only seem right.
        is_lost = names and 2 * len(doubted) > len(self.names.readings)
        if not (axes or turns or noise or deaf or is_lost):
            if not scale or self.has_own_pace:
                found += skill.stage_transitions(self.stages, understood, self.repeats)
            fair = understood if names or self.names.is_cut_short else routed
            found.append(skill.underfit(fair, self.repeats, gain))
        return tuple(filter(None, (*found, blind)))

    def _why_harmless(self, found: ProbeFinding) -> str | None:
        """Return the evidence that a difference from the expert does not cost it its tasks."""
        if self.successes and found.kind not in _WHATEVER_THE_OUTCOME:
            return f"It succeeded in its {count(self.successes, 'flight')} here"
        flies_stages = all(trial.passed for trial in self.stages.trials if not trial.next_stage)
        if found.kind == "action_scale" and self.has_own_pace and flies_stages:
            return (
                "It has the time for its tasks at its own speed, and drops that speed at the goal"
            )
        return None

    def _policy_notes(self) -> list[str]:
        notes, errors = [], self.questioner.errors
        if self.repeats.leaks:
            notes.append(
                "Its answer to the first question changed after other questions, so it keeps "
                "state from one episode to the next, and nothing can be concluded. Give it a "
                "`reset` that clears its state. A server must clear it for each new connection."
            )
        elif self.repeats.has_memory is None:
            notes.append("Whether it has a memory is not known, so each question had its history.")
        if seen := [picture for picture, is_seen in self.inputs.made_up.items() if is_seen]:
            notes.append(
                f"Views from other places hardly move its answers, but {seen[0]} does. So it reads "
                "its pictures, and makes little use of them in these episodes."
            )
        if errors:
            notes.append(f"It failed on {count(len(errors), 'question')}. The first: {errors[0]}")
        if self.cases[0].spec.policy.kind == "expert":
            notes.append("The expert reads its route, so ignoring its inputs is no finding.")
        return notes
