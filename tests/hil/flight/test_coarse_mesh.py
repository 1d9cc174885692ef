from types import SimpleNamespace

import numpy as np
import pytest

from skytwin_core.geometry.transforms import Pose
from skytwin_hil.flight import collision
from skytwin_scene.mesh.collision import Mesh


@pytest.mark.parametrize(
    ("rounding_m", "gap_m", "touches"), [(0.0, 0.4, True), (0.25, 0.4, False), (0.25, 0.2, True)]
)
def test_a_touch_within_the_meshs_rounding_does_not_end_a_flight(
    monkeypatch, rounding_m, gap_m, touches
):
    monkeypatch.setattr(collision, "_touching", lambda *_: "contact")
    floor_m = np.array([[-50.0, -50, 0], [50, -50, 0], [0, 50, 0]])
    mesh = Mesh(floor_m, np.array([[0, 1, 2]]), rounding_m=rounding_m)
    high, low = (
        SimpleNamespace(t_s=t_s, true=pose, actual=pose)
        for t_s, pose in enumerate(Pose.level([0, 0, z_m], 0) for z_m in (5, gap_m))
    )
    samples = collision.ContactDetector(mesh, 0.5).until_contact(high, [low])
    assert (samples[-1] == "contact") == touches
