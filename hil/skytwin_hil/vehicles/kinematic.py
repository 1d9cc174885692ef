"""The benchmarks' vehicle: it is wherever it was told to be."""

from collections.abc import Sequence

from skytwin_hil.motion import Sample, Setpoint
from skytwin_scene.frames import Pose


class Kinematic:
    teleports = True
    _latest: Sample

    def start(self, pose: Pose, t_s: float) -> Sequence[Sample]:
        self._latest = Sample(t_s, pose, sent=pose)
        return [self._latest]

    def follow(self, setpoint: Setpoint) -> Sequence[Sample]:
        pose, before = setpoint.pose, self._latest
        velocity_m_s = (pose.position_m - before.actual.position_m) / setpoint.duration_s
        t_s = round(before.t_s + setpoint.duration_s, 9)
        self._latest = Sample(t_s, pose, velocity_m_s=velocity_m_s, sent=pose)
        return [self._latest]

    def come_to_rest(self) -> Sequence[Sample]:
        return []

    def close(self) -> None:
        pass
