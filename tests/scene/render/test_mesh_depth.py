"""The depth of a large picture, which is rasterised, against rays and against geometry."""

import numpy as np
import pytest
import trimesh

from skytwin_core.geometry.camera import Camera, Intrinsics
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.render.triangles import mesh_depth_m

LENS = Intrinsics.from_fov(480, 480, 90)


def mesh_of(*parts):
    whole = trimesh.util.concatenate(parts)
    return Mesh(np.array(whole.vertices), np.array(whole.faces))


@pytest.mark.parametrize("offset_m", [(0, 0, 0), (500_000.1, 4_000_000.3, 70.7)])
@pytest.mark.parametrize("half_m", [0.7, 3.3, 5, 41.9])
def test_no_pixel_falls_between_two_faces(half_m, offset_m):
    """From the middle of a cube, the diagonal of a wall runs through the centres of pixels."""
    room = trimesh.creation.box([2 * half_m] * 3).subdivide().apply_translation(offset_m)
    camera = Camera.looking_at(LENS, np.array(offset_m), np.add(offset_m, (1, 0, 0)))
    np.testing.assert_allclose(mesh_depth_m(mesh_of(room), camera), half_m, rtol=1e-6)


def test_it_is_within_a_millimetre_of_the_rays():
    ground = trimesh.creation.box(bounds=[(-60, -60, -1), (60, 60, 0)])
    mesh = mesh_of(ground, trimesh.creation.icosphere(2, 3.0))
    camera = Camera.looking_at(LENS, np.array([-9.0, 2, 0.6]), np.array([0.0, 0, 1]))
    agrees = np.isclose(mesh_depth_m(mesh, camera), mesh.depth_m(camera), rtol=0, atol=1e-3)
    assert (~agrees).sum() <= 2  # A ray may graze an outline.
    assert np.isposinf(mesh_depth_m(mesh, camera)[0, 0])
