from unittest.mock import Mock

import numpy as np

from skytwin_viewer.app.scene3d.mismatch import MismatchLayer
from skytwin_viewer.app.scene3d.nodes import Nodes
from skytwin_viewer.model.bounds import Area
from tests.support.samples import wait_for
from tests.support.scenes.sheets import GROUND, WALL, mesh_of, splats_on, write_scene

AREA = Area((0, 0, 3), 10, 0)
UNSEEN_WALL = ((-8, 6, 0), (8, 0, 0), (0, 0, 5))


def settled(scene):
    api = Mock()
    layer = MismatchLayer(Nodes(api))
    wait_for(lambda: layer.draw(scene, AREA, wanted=True) or "loading" not in layer.status, 300)
    return layer, api


def test_the_layer_marks_each_kind_of_mismatch_where_it_is(tmp_path):
    scene = write_scene(tmp_path, splats_on(GROUND, WALL), mesh_of(GROUND, UNSEEN_WALL))
    layer, api = settled(scene)
    marks_m = dict(call.args[:2] for call in api.add_line_segments.call_args_list)
    assert np.allclose(marks_m["/mismatch/unseen"].mean(axis=1)[:, 1], 6)
    assert np.allclose(marks_m["/mismatch/unmeshed"][..., 0], 5, atol=0.1)
    assert "splats with no mesh" in layer.status
    layer.draw(scene, AREA, wanted=False)
    assert api.add_frame.return_value.remove.called
    assert not layer.status


def test_a_damaged_splat_file_is_named_in_the_status(tmp_path):
    scene = write_scene(tmp_path, splats_on(GROUND), mesh_of(GROUND))
    scene.splats_path.write_bytes(scene.splats_path.read_bytes()[:1000])
    assert "splats.ply" in settled(scene)[0].status
