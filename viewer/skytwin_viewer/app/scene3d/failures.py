"""Where the cause of each listed failure began, all at once."""

import queue

import numpy as np
import viser

from skytwin_viewer.app.websocket import Action
from skytwin_viewer.model import palette
from skytwin_viewer.model.query import Failures

_MOST_LABELS = 30


def draw_failures(
    api: viser.SceneApi, root: str, failures: Failures, actions: queue.SimpleQueue[Action]
) -> None:
    """Draw a ball for each failure, red for a collision. A click opens its episode."""
    import trimesh

    if not failures:
        return
    places_m = np.array([failure.position_m for failure in failures])
    radius_m = max(float(np.ptp(places_m, axis=0).max()) / 110, 0.5)
    ball = trimesh.creation.icosphere(2, radius_m)
    collided = np.array([failure.collided for failure in failures])
    balls = api.add_batched_meshes_simple(
        f"{root}/balls",
        ball.vertices,
        ball.faces,
        batched_wxyzs=np.tile([1.0, 0, 0, 0], (len(failures), 1)),
        batched_positions=places_m,
        batched_colors=np.where(collided[:, None], palette.OFF_ROUTE, palette.STRAYING),
        cast_shadow=False,
    )
    balls.on_click(
        lambda click: actions.put(("select", failures[click.instance_index or 0].entry.id))
    )
    for number, failure in enumerate(failures[:_MOST_LABELS]):
        api.add_label(
            f"{root}/{number}",
            failure.outcome,
            position=np.add(failure.position_m, (0, 0, 1.5 * radius_m)),
            anchor="bottom-center",
            font_screen_scale=0.8,
        )
