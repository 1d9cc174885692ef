"""What a flight crashed into."""

import math

import numpy as np

from skytwin_replay.analysis.places import Places, nearest_place, the
from skytwin_scene.annotations import Landmark
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.mesh.swept_sphere import Contact
from skytwin_viewer.model.audience.target import foot_of_m
from skytwin_viewer.model.audience.view import AudienceView
from skytwin_viewer.model.audience.words import seconds
from skytwin_viewer.model.camera.footprint import footprint_of

_NEAR_M, _WIDEST_M = 15.0, 40.0
_LEVEL_NORMAL_Z = 0.7
_SLACK_M = 1.0


def crash_in_words(view: AudienceView) -> str:
    """Return such as `crashed into the clock tower at 48 s`."""
    when = "" if view.crash_s is None else f" at {seconds(view.crash_s)}"
    if view.contact is None or view.mesh is None:
        return f"crashed{when}"
    return f"crashed{_where(view.contact, view.mesh, Places.of(view.scene))}{when}"


def _where(contact: Contact, mesh: Mesh, places: Places) -> str:
    """Return what was hit. A place is named as that only if the contact is on its body."""
    point_m, is_level = contact.point_m, contact.normal[2] > _LEVEL_NORMAL_Z
    buildings = tuple(place for place in places.outlined if place.category == "building")
    standing = places.points + buildings
    bodies = [place for place in standing if _is_on(place, contact, mesh)]
    if struck := nearest_place(bodies, point_m, _WIDEST_M):
        return f" into {the(struck.name)}"
    what = "" if is_level else " into an obstacle"
    if is_level and point_m[2] <= footprint_of(mesh).z_m + _SLACK_M / 2:
        what = " into the ground"
    beside = nearest_place(standing, point_m, _NEAR_M)
    return what + (f" near {the(beside.name)}" if beside else "")


def _is_on(place: Landmark, contact: Contact, mesh: Mesh) -> bool:
    """Return whether the mesh stands unbroken from a contact to a place, above their ground."""
    point_m, top_m = contact.point_m, place.position_m
    reach_m = _WIDEST_M if place.category == "building" else _NEAR_M
    if math.dist(point_m[:2], top_m[:2]) > reach_m or point_m[2] > top_m[2] + 3 * _SLACK_M:
        return False
    foot_m = min(foot_of_m(top_m, mesh), foot_of_m(point_m, mesh))
    # A low, level surface may be a slope that the place stands on.
    lowest_m = foot_m + (top_m[2] - foot_m) / 3 * (contact.normal[2] > _LEVEL_NORMAL_Z)
    if top_m[2] - foot_m < _SLACK_M / 2 or point_m[2] < lowest_m:
        return False
    tops_m = mesh.top_z_m(np.linspace(point_m[:2], top_m[:2], 30)[2:])
    return bool((tops_m > max(min(point_m[2], top_m[2]) - _SLACK_M, foot_m + 0.2)).all())
