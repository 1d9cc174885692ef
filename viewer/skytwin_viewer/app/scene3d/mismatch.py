"""Where the splats and the mesh disagree around the flight, measured when it is first asked for."""

import numpy as np
import viser

from skytwin_core.utils.arrays import Floats
from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.consistency.check import ConsistencyReport, check_scene
from skytwin_scene.scene import Scene
from skytwin_viewer.app.scene3d.nodes import Nodes, add_dots, add_lines
from skytwin_viewer.app.worker import BackgroundJob
from skytwin_viewer.model import palette
from skytwin_viewer.model.bounds import Area

_REACH_M = (30.0, 200.0)
"""The least and the most that is checked around the middle of a flight."""
_MOST_MARKS = 30_000


class MismatchLayer:
    """Checks the scene in the background, and draws where its splats and mesh disagree."""

    def __init__(self, nodes: Nodes) -> None:
        self._nodes, self._worker = nodes, BackgroundJob()
        self._done: tuple[tuple[Scene, Area], ConsistencyReport | str] | None = None
        self.status = ""

    def draw(self, scene: Scene | None, area: Area, wanted: bool) -> None:
        found: ConsistencyReport | str = ""
        if wanted and scene and scene.splats_path and scene.mesh_path:
            self._worker.offer((scene, area), lambda: self._check(scene, area))
            done = self._done
            found = done[1] if done and done[0] == (scene, area) else "loading the mismatch…"
        self._nodes.show("mismatch", _draw, found, when=isinstance(found, ConsistencyReport))
        self.status = _summary(found, area) if isinstance(found, ConsistencyReport) else found

    def _check(self, scene: Scene, area: Area) -> None:
        box_m = np.add(
            area.centre_m, _reach_m(area) * np.array([[-1, -1, -np.inf], [1, 1, np.inf]])
        )
        try:
            self._done = (scene, area), check_scene(scene, within_m=box_m)
        except SkyTwinError as error:
            self._done = (scene, area), str(error)


def _reach_m(area: Area) -> float:
    return float(np.clip(1.5 * area.radius_m, *_REACH_M))


def _summary(agreement: ConsistencyReport, area: Area) -> str:
    return (
        f"within {_reach_m(area):.0f} m: {agreement.unseen.area_m2:,.0f} m² of mesh not visible, "
        f"{agreement.unmeshed.area_m2:,.0f} m² of splats with no mesh"
    )


def _draw(api: viser.SceneApi, root: str, agreement: ConsistencyReport) -> None:
    """Draw the two kinds as crosses and dots, so that colour is not the only difference."""
    unseen_m = _thinned(agreement.unseen.points_m)
    arms_m = 0.3 * agreement.tolerance_m * np.stack([-np.eye(3), np.eye(3)], axis=1)
    crosses_m = (unseen_m[:, None, None] + arms_m).reshape(-1, 2, 3)
    add_lines(api, f"{root}/unseen", crosses_m, palette.UNSEEN_MESH, 2)
    add_dots(api, f"{root}/unmeshed", _thinned(agreement.unmeshed.points_m), palette.UNMESHED, 6)


def _thinned(points_m: Floats) -> Floats:
    return points_m[:: len(points_m) // _MOST_MARKS + 1]
