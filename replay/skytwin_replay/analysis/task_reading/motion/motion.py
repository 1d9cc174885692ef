"""A flight as a sequence of manoeuvres. It needs no task, and no route."""

import math
from dataclasses import dataclass
from functools import cached_property

from skytwin_core.utils.arrays import Floats
from skytwin_replay.analysis.alignment import ROW, poses, retrace
from skytwin_replay.analysis.task_reading.motion.manoeuvre import Manoeuvre
from skytwin_replay.analysis.task_reading.motion.moves import find_moves
from skytwin_replay.analysis.task_reading.motion.pauses import find_pauses
from skytwin_replay.analysis.task_reading.motion.samples import FlightSamples

_MOST_STRIDES = 1_500
_ON_COURSE = math.cos(math.radians(40))


@dataclass(frozen=True, eq=False)
class Motion:
    """A flight split into pauses and moves. Each is found when it is first read."""

    samples: FlightSamples
    tolerance_m: float
    reach_m: float
    """How far from its start a flight is expected to go. Beyond that, less detail is kept."""
    planned_steps: float | None
    """How many steps a stride should take, where that is known."""

    @cached_property
    def strides(self) -> Floats:
        """The flight retraced in strides of the tolerance, so laid that the last one is whole."""
        backwards = poses(self.samples.positions_m[::-1])
        strides = retrace(backwards, self.tolerance_m, reach_m=self.reach_m, most=_MOST_STRIDES)
        strides[:, ROW] = self.samples.last - strides[:, ROW]
        return strides[::-1].copy()

    @cached_property
    def pauses(self) -> list[Manoeuvre]:
        """The turns on the spot, the hovers and the dithers, in order."""
        return find_pauses(self.samples, self.strides, self.tolerance_m, self.planned_steps)

    @cached_property
    def moves(self) -> list[Manoeuvre]:
        """The legs, climbs and laps that lie between the pauses, in order."""
        firsts = [0, *(pause.last for pause in self.pauses)]
        lasts = [*(pause.first for pause in self.pauses), self.samples.last]
        return [
            move
            for first, last in zip(firsts, lasts, strict=True)
            for move in find_moves(self.samples, self.strides, first, last, self.tolerance_m)
        ]

    @property
    def last_pause(self) -> Manoeuvre | None:
        """The pause in which the flight ended, if it was not moving then."""
        return (
            self.pauses[-1] if self.pauses and self.pauses[-1].last == self.samples.last else None
        )

    @property
    def rest(self) -> Manoeuvre | None:
        """The hover in which the flight ended, if it did."""
        return self.last_pause if self.last_pause and self.last_pause.kind == "hover" else None

    def heads_for(self, point_m: Floats, from_above: bool = False) -> bool:
        """Whether the flight's last two strides lead to a point."""
        axes, end_m = 2 if from_above else 3, self.strides[-1]
        course_m, left_m = (end_m - self.strides[-3:][0])[:axes], point_m[:axes] - end_m[:axes]
        length_m = math.hypot(*course_m)
        is_aimed = course_m @ left_m > _ON_COURSE * length_m * math.hypot(*left_m)
        return bool(is_aimed and length_m > self.tolerance_m / 2)
