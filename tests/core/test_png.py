import io

import numpy as np
import PIL.Image
from hypothesis import given
from hypothesis import strategies as st

from skytwin_core.files.png import png_bytes


@given(height=st.integers(1, 300), width=st.integers(1, 300), levels=st.integers(1, 256))
def test_pillow_reads_back_every_pixel(height, width, levels):
    pixels = np.random.default_rng(0).integers(0, levels, (height, width, 3), np.uint8)
    for image in (pixels, pixels[::-1, :, ::-1]):
        content = png_bytes(image)
        PIL.Image.open(io.BytesIO(content)).verify()
        assert np.array_equal(PIL.Image.open(io.BytesIO(content)), image)
