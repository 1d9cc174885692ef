"""Why collisions were not checked. No reason holds a flight's own numbers, so that they group."""

from skytwin_scene.mesh.coverage.paths import Where

_SAME_FRAME = "Check that the flight and the mesh share one frame, in metres."

NO_MESH = "There is no mesh. Pass --scene or --scenes."
IN_EMPTY_AIR = "It was flown with no scene. Give `skytwin refly` one."
NOT_STARTED = "The task never began."
NO_POSITION = "The log has no valid position clear of the ground."
NEVER_ARMED = "The aircraft was never armed."
NEVER_TOOK_OFF = "The aircraft never took off."
NOT_UP_YET = "The aircraft has not taken off so far."
ROUNDED = "The log's positions are rounded to several metres."
STILL_FALLING = "The log ends before the aircraft is down."
NO_VERDICT = "The evaluator's log ends before its verdict."
UNSCALED = "The scene had no scale."
RESCALED = "The scene was rescaled after the flight. Fly it again."
ON_ITS_SIDE = 'The mesh stands on its side. If its file has y up, set mesh_up = "y" in scene.toml.'
OVERSIZED = "The mesh has walls taller than any building. Export it in metres."
TOO_COARSE = "The mesh is float32, and too coarse so far from its origin. Export it as float64."
AWAY_FROM_PLACES = "The mesh is far from all of the scene's places. Check its frame and units."
THROUGH_SPLATS = "The flight passes through splats that have no mesh."
AFTER_JUMP = "The estimate touches the mesh after a jump, and the aircraft may not have."
GAP = "The position is missing for long enough to have reached the mesh."
STILL_MOVING = "The record ends before the aircraft had come to rest."

TOLD_BY_THE_VERDICT = (NOT_STARTED, UNSCALED)
"""These need no note of their own."""

UNCOVERED: dict[Where, str] = {
    "elsewhere": f"The mesh lies nowhere near the flight. {_SAME_FRAME}",
    "beyond_edge": "Part of the flight lies beyond the edge of the mesh.",
    "under_ground": f"The flight is under the mesh's ground. {_SAME_FRAME}",
    "inside_solid": f"The flight is inside a solid part of the mesh. {_SAME_FRAME}",
    "in_hole": "The flight is low over a hole in the survey, where something unseen may stand.",
}


def as_note(reason: str) -> str:
    """Return the sentence that every view shows for a reason."""
    return f"Collisions were not checked: {reason[0].lower()}{reason[1:]}"
