"""The layers of the 3D view."""

from skytwin_viewer.model.episode.view import EpisodeView
from skytwin_viewer.model.palette import TRACKS

LAYERS = (
    "splats",
    "mesh",
    "mismatch",
    "route",
    "flown",
    "estimated",
    "commanded",
    "sent",
    "original",
    "plan",
    "fence",
    "ghosts",
    "labels",
    "failures",
)


def layers_of(view: EpisodeView, has_ghosts: bool) -> list[str]:
    """Return the layers that have something to show."""
    scene = view.scene
    has = {name: name in view.other_tracks for name in TRACKS} | {
        "splats": bool(scene and scene.splats_path),
        "mesh": bool(scene and scene.mesh_path),
        "mismatch": bool(scene and scene.splats_path and scene.mesh_path),
        "route": view.episode.task.route is not None,
        "plan": any(decision.plan_m for decision in view.episode.decisions),
        "fence": view.fence is not None,
        "ghosts": has_ghosts,
    }
    return [layer for layer in LAYERS if has.get(layer, True)]
