"""Which place the policy takes a name to mean."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np

from skytwin_core.geometry.transforms import Pose, wrap
from skytwin_core.utils.arrays import Floats
from skytwin_eval.probe.asking import AnswerPath, Questioner
from skytwin_eval.probe.cases import Case
from skytwin_eval.probe.changes import names_like, other_names
from skytwin_eval.probe.experiments.reference import Sample, angles_deg, expert_answer
from skytwin_eval.probe.intervals import median_of
from skytwin_hil.flight.history import History
from skytwin_replay.analysis.places import nearest_place
from skytwin_replay.runs.probes.result import Estimate, NameReading

MISS_DEG = 30.0
"""An answer that points further than this from a place does not make for it."""
_MEET_DEG = 12.0
_ASTRAY = ("wrong_target", "flew_away")
_MOST_TURNS = 6
_MOST_RINGS = 3
_CONFIRMING_STEPS = 4


@dataclass(frozen=True, eq=False)
class Bearing:
    """The way in which the policy sets off from a viewpoint, seen from above."""

    pose: Pose
    move_m: Floats
    to_target_m: Floats


@dataclass(eq=False)
class NameTests:
    """What is known of each target's name."""

    readings: dict[str, NameReading] = field(default_factory=dict)
    bearings: dict[str, list[Bearing]] = field(default_factory=dict)
    misheard: dict[str, NameReading] = field(default_factory=dict)
    """The names that make the policy fly another target's route."""
    unconfirmed: set[str] = field(default_factory=set)
    """The names whose flights went wrong. Answers on the way there do not show them to be right."""
    is_cut_short: bool = False
    """Whether the queries ran out while a name's meaning was being looked for."""

    def judge(self, samples: Sequence[Sample]) -> None:
        """Judge each name by the answers on the approaches to it."""
        for name, by_case in _approaches(samples).items():
            is_found = not any(map(_misses, by_case.values()))
            self.readings[name] = NameReading(name, is_found or None, _miss_deg(by_case.values()))

    def ask(self, questioner: Questioner, samples: Sequence[Sample], cases: Sequence[Case]) -> None:
        """Look for the meaning of each name that is in doubt."""
        approaches = _approaches(samples)
        # A wrong place may lie in line with the right one, so a flight that went astray counts too.
        astray = {
            c.target for c in cases if c.result.diagnosis and c.result.diagnosis.cause in _ASTRAY
        }
        self.unconfirmed = {str(name) for name in astray}
        doubted = [name for name in approaches if name in self.doubted or name in astray]
        doubted.sort(key=lambda name: (name not in astray, name not in self.doubted))
        looked, self.is_cut_short = [], True
        for name in doubted:
            direct = [case for case in approaches[name] if _heads_for_target(case)]
            if case := min(direct, key=lambda case: case.task.kind == "traversal", default=None):
                looked.append((case, self._look_around(questioner, case, approaches[name][case])))
        for case, bearings in looked:
            self._locate(questioner, case, bearings, approaches[str(case.target)][case])
        for name in doubted:
            if not self.readings[name].is_right and self.readings[name].position_m is None:
                self._try_other_names(questioner, next(iter(approaches[name])), samples, cases)
        self.is_cut_short = False

    def is_sure(self, reading: NameReading) -> bool:
        """Return whether a name is shown to be right. A wrong place may lie nearly in line."""
        is_close = reading.miss_deg.value <= MISS_DEG / 2 or reading.place == reading.name
        return bool(reading.is_right and is_close and reading.name not in self.unconfirmed)

    def established(self) -> tuple[NameReading, ...]:
        """Return each name's reading. One that only seems right is not known."""
        return tuple(
            replace(own, is_right=None) if own.is_right and not self.is_sure(own) else own
            for own in (self.readings | self.misheard).values()
        )

    @property
    def doubted(self) -> set[str]:
        return {name for name, reading in self.readings.items() if not reading.is_right}

    def _look_around(
        self, questioner: Questioner, case: Case, approach: Sequence[Sample]
    ) -> list[Bearing]:
        """Start the policy on three sides of the target. Return its ways, unless they are right."""
        name = str(case.target)
        bearings = _bearings_around(questioner, case, np.array(case.places[name].position_m[:2]))
        self.bearings[name] = bearings
        if len(bearings) < 2:
            return []
        miss = median_of([angles_deg(b.move_m, b.to_target_m) for b in bearings])
        if miss.value <= MISS_DEG / 2:
            self.readings[name] = NameReading(name, True, miss)
            self.unconfirmed.discard(name)
            return []
        if _misses(approach):
            self.readings[name] = NameReading(name, False, miss)
        return bearings

    def _locate(
        self,
        questioner: Questioner,
        case: Case,
        bearings: Sequence[Bearing],
        approach: Sequence[Sample],
    ) -> None:
        """Start the policy around the spot where its ways meet, until they meet among its starts.

        Ways that meet far away say little about how far.
        """
        name, near = str(case.target), bearings
        for ring in count():
            if len(near) < 3 or _worst_deg(near, spot_m := _meeting_m(near)) > 90:
                return
            starts_m = np.array([bearing.pose.position_m[:2] for bearing in near])
            radius_m = float(np.linalg.norm(starts_m[0] - starts_m.mean(axis=0)))
            if np.linalg.norm(spot_m - starts_m.mean(axis=0)) < 0.7 * radius_m:
                break
            near = _bearings_around(questioner, case, spot_m) if ring < _MOST_RINGS else []
        # A policy that only goes back to its route has no other place in mind.
        last = max(approach, key=lambda sample: sample.step).answer
        is_ahead = angles_deg(last.move_m[:2], spot_m - last.poses[0].position_m[:2]) < MISS_DEG
        if _worst_deg(near, spot_m) <= _MEET_DEG and (is_ahead or _misses(approach)):
            place = _place_near(case, spot_m, radius_m * math.radians(_MEET_DEG))
            miss = median_of([angles_deg(b.move_m, b.to_target_m) for b in bearings])
            x, y = spot_m.round(1).tolist()
            self.readings[name] = NameReading(name, place == name, miss, place, (x, y))
            self.unconfirmed.discard(name)

    def _try_other_names(
        self, questioner: Questioner, case: Case, samples: Sequence[Sample], cases: Sequence[Case]
    ) -> None:
        """Look for another name that makes the policy follow this route, where its own does not."""
        missed = [s for s in samples if s.case is case and s.size_m and not _agrees(s.answer, s)]
        missed.sort(key=lambda sample: (sample.step not in case.approach, sample.step))
        missed = missed[:: max(len(missed) // (2 * _CONFIRMING_STEPS), 1)][:_CONFIRMING_STEPS]
        if len(missed) < _CONFIRMING_STEPS - 1:
            return
        for change in other_names(case, cases):
            answers = ((questioner.answer(case, case.reference, s.step, change), s) for s in missed)
            if change.label and all(answer and _agrees(answer, s) for answer, s in answers):
                place = case.places.get(str(case.target))
                spot_m = place.position_m[:2] if place else None
                own = self.readings[str(case.target)]
                self.readings[own.name] = replace(own, is_right=False)
                self.misheard[change.label] = NameReading(
                    change.label, False, own.miss_deg, case.target, spot_m
                )
                return


def _approaches(samples: Sequence[Sample]) -> dict[str, dict[Case, list[Sample]]]:
    """Return the samples on the way to each target, by its name and their case."""
    approaches: dict[str, dict[Case, list[Sample]]] = defaultdict(lambda: defaultdict(list))
    for sample in samples:
        if sample.case.target and sample.step in sample.case.approach and _is_level(sample):
            approaches[sample.case.target][sample.case].append(sample)
    return approaches


def _is_level(sample: Sample) -> bool:
    return sample.moves and math.hypot(*sample.expert.move_m[:2]) > 0.3 * sample.length_m


def _misses(approach: Sequence[Sample]) -> bool:
    """Return whether most answers on an approach point elsewhere, or turn away on the spot."""

    def misses(sample: Sample) -> bool:
        own_m, expert_m = sample.answer.move_m[:2], sample.expert.move_m[:2]
        turn_m = sample.answer.turned_rad(sample.expert) * sample.case.metres_per_rad
        only_turns = np.linalg.norm(own_m) < 0.5 * min(turn_m, float(np.linalg.norm(expert_m)))
        return bool(only_turns or angles_deg(own_m, expert_m) > MISS_DEG)

    return 2 * sum(map(misses, approach)) >= len(approach)


def _miss_deg(approaches: Iterable[Sequence[Sample]]) -> Estimate:
    samples = [sample for approach in approaches for sample in approach]
    return median_of([angles_deg(s.answer.move_m[:2], s.expert.move_m[:2]) for s in samples])


def _agrees(answer: AnswerPath, sample: Sample) -> bool:
    return answer.gap_m(sample.expert, sample.case) < 0.3 * sample.size_m


def _heads_for_target(case: Case) -> bool:
    """Return whether the expert sets off towards the target, and so from any side would too."""
    place, states = case.places.get(case.target or ""), case.reference.states
    if place is None or case.task.is_search:
        return False
    from_m, to_m = (
        states[at].actual.position_m[:2] for at in (case.approach[0], case.approach.stop)
    )
    to_target_m = place.position_m[:2] - from_m
    is_far = np.linalg.norm(to_target_m) > 3 * case.rules.tolerance_m
    return bool(is_far and angles_deg(to_m - from_m, to_target_m) < _MEET_DEG)


def _bearings_around(questioner: Questioner, case: Case, centre_m: Floats) -> list[Bearing]:
    """Return how the policy sets off from three sides of a point, as far out as the task starts."""
    target_m = np.array(case.places[str(case.target)].position_m[:2])
    start_m = case.reference.states[0].actual.position_m
    bearings = []
    for third in range(3):
        away = complex(*(start_m[:2] - target_m)) * np.exp(1j * third * math.tau / 3)
        position_m = np.array([centre_m[0] + away.real, centre_m[1] + away.imag, start_m[2]])
        if found := _setting_off(questioner, case, position_m, float(np.angle(-away))):
            bearings.append(Bearing(*found, target_m - position_m[:2]))
    return bearings


def _setting_off(
    questioner: Questioner, case: Case, position_m: Floats, yaw_rad: float
) -> tuple[Pose, Floats] | None:
    """Return the pose and the move with which the policy leaves a spot, if it does.

    While it would rather turn, it is asked again facing further that way, by bisection.
    """
    expert = expert_answer(case, case.approach[0], questioner.stride)
    step_m, by_rad, best = float(np.linalg.norm(expert.move_m[:2])), math.pi / 2, None
    for _ in range(_MOST_TURNS):
        pose = Pose.level(position_m, wrap(yaw_rad))
        history = History.along([pose], case.step_s, case.reference.cameras)
        if (answer := questioner.answer(case, history, 0)) is None:
            return None
        level_m = float(np.linalg.norm(answer.move_m[:2]))
        turn_m = abs(answer.turn_rad) * case.metres_per_rad
        if level_m > max(0.2 * step_m, turn_m):
            best = pose, answer.move_m[:2]
        if (best and turn_m < 0.3 * level_m) or turn_m < 0.05 * step_m:
            break
        yaw_rad, by_rad = yaw_rad + math.copysign(by_rad, answer.turn_rad), by_rad / 2
    return best


def _meeting_m(bearings: Sequence[Bearing]) -> Floats:
    """Return the point that is nearest to the lines of all the bearings."""
    origins_m = np.array([bearing.pose.position_m[:2] for bearing in bearings])
    across = np.array([b.move_m[::-1] * (1, -1) / np.linalg.norm(b.move_m) for b in bearings])
    return np.asarray(np.linalg.lstsq(across, np.sum(across * origins_m, axis=1), rcond=None)[0])


def _worst_deg(bearings: Sequence[Bearing], point_m: Floats) -> float:
    return max(float(angles_deg(b.move_m, point_m - b.pose.position_m[:2])) for b in bearings)


def _place_near(case: Case, spot_m: Floats, within_m: float) -> str | None:
    """Return the name of the place at a spot: one of the target's sort, or else a building."""
    buildings = [name for name, place in case.places.items() if place.category == "building"]
    for names in (names_like(case), buildings):
        places = [replace(case.places[name], name=name) for name in names]
        if place := nearest_place(places, spot_m.tolist(), within_m):
            return place.name
    return None
