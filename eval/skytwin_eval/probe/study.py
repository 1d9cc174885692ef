"""A whole probe of one loaded policy: the experiments in order, and what they find together."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.text import count
from skytwin_eval.probe.asking import Questioner
from skytwin_eval.probe.cases import Case
from skytwin_eval.probe.experiments import memory, reference, step
from skytwin_eval.probe.experiments.inputs import InputTests
from skytwin_eval.probe.experiments.names import NameTests
from skytwin_eval.probe.experiments.own_flights import own_successes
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

    def __post_init__(self) -> None:
        self.inputs = InputTests(self.cases)

    def run(self) -> None:
        """Run every experiment, the most telling first."""
        questioner, cases, budget = self.questioner, self.cases, self.questioner.budget
        self._meet(cases, max(_MEMORY * budget, min(budget / 3, 12)))
        if self.repeats.leaks:
            return
        with questioner.within(_REFERENCE * budget):
            reference.ask_along_reference(questioner, cases)
        with questioner.within(max(_INPUTS * budget, min(questioner.left, 30))):
            self.inputs.ask(questioner, self.repeats)
        with questioner.within(max(_OWN_FLIGHTS * budget, 18)):
            self.successes = own_successes(questioner, cases, self.repeats)
        samples = reference.samples_of(questioner, cases)
        self.names.judge(samples)
        doubted = self.names.doubted
        # Its turns steer the search for a name's meaning, so they must be sound.
        if not conventions.turn_units([s for s in samples if s.case.target not in doubted], 1.0):
            with questioner.within(_NAMES * budget):
                self.names.ask(questioner, samples, cases)
        understood = [case for case in cases if case.target not in self.names.doubted]
        with questioner.within(questioner.left - _STEP * budget):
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
        harmless = [f for f in found if self.successes and f.kind not in _WHATEVER_THE_OUTCOME]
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
            notes=(*self.notes, *self._policy_notes(), *self._on_harmless(harmless)),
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
            if (
                len(self.inputs.pairs[name]) < inputs.FEWEST_PAIRS
                and name not in self.inputs.refused
            ):
                why = "There were too few queries, or nothing to change it to."
                notes.append(f"Whether it attends to {_INPUT_WORDS[name]} is not known. {why}")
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
        step_m = reference.usual_step_m(samples) or float(self.questioner.stride)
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
        scale = None if axes else conventions.action_scale(understood)
        gain = scale.value if scale else 1.0
        turns = conventions.turn_units(understood, gain)
        found = [axes, turns, scale, deaf, names, noise]
        # If most names lead elsewhere, the others may only seem right.
        is_lost = names and 2 * len(doubted) > len(self.names.readings)
        if not (axes or turns or noise or deaf or is_lost):
            if not scale:
                found += skill.stage_transitions(self.stages, understood, self.repeats)
            found.append(skill.underfit(understood if names else routed, self.repeats, gain))
        return tuple(filter(None, (*found, blind)))

    def _on_harmless(self, differences: Sequence[ProbeFinding]) -> list[str]:
        flights = count(self.successes, "flight")
        return [
            f"It succeeded in its {flights} here, so this difference from the expert is no "
            f"finding. {difference.text}"
            for difference in differences
        ]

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
        if errors:
            notes.append(f"It failed on {count(len(errors), 'question')}. The first: {errors[0]}")
        if self.cases[0].spec.policy.kind == "expert":
            notes.append("The expert reads its route, so ignoring its inputs is no finding.")
        return notes
