"""The chunks of a LAZ 1.4 file, whose lengths are checked before the decoder trusts them."""

import laspy
import numpy as np
import pytest

from skytwin import SkyTwinError
from skytwin_scene.importers.survey.las import open_las

COUNT = 60_000
"""More than one chunk holds."""


def write_laz(path, point_format):
    header = laspy.LasHeader(point_format=point_format, version="1.4")
    header.add_extra_dim(laspy.ExtraBytesParams("deviation", "u2"))
    cloud = laspy.LasData(header)
    cloud.x, cloud.y, cloud.z = np.random.default_rng(0).uniform(0, 100, (3, COUNT))
    cloud.write(path)
    return path


@pytest.mark.parametrize("point_format", range(6, 11))
def test_every_layered_format_is_read_whole(tmp_path, point_format):
    survey = open_las(write_laz(tmp_path / "cloud.laz", point_format))
    assert sum(len(block.positions) for block in survey.blocks()) == COUNT


def test_a_layer_of_gigabytes_in_a_small_file_is_refused(tmp_path):
    path = write_laz(tmp_path / "cloud.laz", 7)
    with laspy.open(path) as reader:
        first_layer = reader.header.offset_to_point_data + 8 + reader.header.point_format.size + 4
    with path.open("r+b") as file:
        file.seek(first_layer)
        file.write((3 * 2**30).to_bytes(4, "little"))
    with pytest.raises(SkyTwinError, match="longer than the file"):
        open_las(path)
