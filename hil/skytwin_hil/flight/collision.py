"""Stopping a flight where its body first touches the mesh."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from skytwin_core.geometry.transforms import Pose
from skytwin_hil.vehicles.types import VehicleState
from skytwin_replay.episode.episode import Event
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.mesh.swept_sphere import Contact, sweep

_LEAST_RADIUS_M = 0.01


class ContactDetector:
    """Sweeps the vehicle's body along its path, to find its first contact with the mesh."""

    def __init__(self, mesh: Mesh, body_radius_m: float) -> None:
        # A touch that a coarse mesh's rounding could explain does not end the flight.
        least_m = min(body_radius_m, _LEAST_RADIUS_M)
        self._mesh, self._radius_m = mesh, max(body_radius_m - mesh.coarseness_m, least_m)
        # A ball in which the body is known to be free. Most steps stay in it, and cost no sweep.
        self._free_centre_m, self._free_m = np.zeros(3), 0.0

    def until_contact(
        self, before: VehicleState, samples: Sequence[VehicleState]
    ) -> Sequence[VehicleState]:
        """Return the samples up to the first contact, which becomes the last of them."""
        for row, sample in enumerate(samples):
            if sample.true is None and (sample.reset or not sample.valid):
                # The way to an estimate that has jumped was never flown.
                clear = self.until_contact(before, samples[:row])
                if clear and clear[-1].ends:
                    return clear
                return [*clear, sample, *self.until_contact(sample, samples[row + 1 :])]
        path = [before, *samples]
        path_m = np.array([sample.actual.position_m for sample in path])
        reach_m = np.linalg.norm(path_m - self._free_centre_m, axis=1).max()
        if not samples or reach_m < self._free_m:
            return samples
        swept = sweep(self._mesh, np.array([sample.t_s for sample in path]), path_m, self._radius_m)
        self._free_centre_m = path_m[-1]
        self._free_m = self._mesh.clearance_m(path_m[-1:])[0] - self._radius_m
        if swept.contact is None:
            return samples
        clear = [sample for sample in samples[:-1] if sample.t_s < swept.contact.t_s]
        return [*clear, _touching(samples[len(clear)], swept.contact)]


def _touching(after: VehicleState, contact: Contact) -> VehicleState:
    """Return the sample that followed the contact, moved back to the contact."""
    back_m = np.array(contact.centre_m) - after.actual.position_m
    true, estimated = (
        pose and Pose(pose.position_m + back_m, pose.wxyz) for pose in (after.true, after.estimated)
    )
    place = ", ".join(f"{value:.1f}" for value in contact.point_m)
    event = Event(contact.t_s, "contact", f"Touched the mesh at ({place}).")
    touching = replace(after, t_s=contact.t_s, true=true, events=(event,))
    if after.true and (age_s := after.age_s - (after.t_s - contact.t_s)) > 0:
        return replace(touching, age_s=age_s)  # A late estimate is still of an earlier moment.
    return replace(touching, estimated=estimated, age_s=0)
