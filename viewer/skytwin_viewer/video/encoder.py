"""An MP4 file that browsers and slide programs play."""

from collections.abc import Iterable
from pathlib import Path

import av
import numpy as np
import PIL.Image
from av.video.reformatter import Colorspace, VideoReformatter

from skytwin_core.utils.errors import SkyTwinError

COMMENT = "A film exported by SkyTwin"

_BT709 = "colorprim=bt709:transfer=iec61966-2-1:colormatrix=bt709"
"""Without these tags, each player guesses at the colours."""


def write_video(
    file: Path,
    pictures: Iterable[PIL.Image.Image],
    size_px: tuple[int, int],
    fps: int,
    crf: int,
) -> None:
    """Write h.264 in yuv420p, with its index first so that it plays while it loads."""
    if "libx264" not in av.codecs_available:
        raise SkyTwinError("This PyAV has no H.264 encoder. Run: pip install --force-reinstall av")
    # As a URL, so that FFmpeg takes no part of the name for a protocol.
    with av.open(f"file:{file}", "w", "mp4", options={"movflags": "+faststart"}) as container:
        container.metadata["comment"] = COMMENT
        options = {"preset": "veryfast", "crf": str(crf), "x264-params": _BT709}
        stream = container.add_stream("libx264", fps, options=options)
        stream.width, stream.height = size_px
        stream.pix_fmt, stream.thread_type = "yuv420p", "FRAME"
        converter = VideoReformatter()
        for picture in pictures:
            rgb = av.VideoFrame.from_ndarray(np.asarray(picture), "rgb24")
            frame = converter.reformat(rgb, format="yuv420p", dst_colorspace=Colorspace.ITU709)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
