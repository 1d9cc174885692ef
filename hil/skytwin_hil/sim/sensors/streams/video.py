"""H.264 over RTP, as QGroundControl's "UDP h.264 Video Stream" expects it."""

import socket
from contextlib import suppress
from fractions import Fraction

import av

from skytwin_core.geometry.camera import Intrinsics
from skytwin_core.utils.arrays import Image
from skytwin_hil.vehicles.mavlink.transport import LOOPBACK

_TICK_S = Fraction(1, 90_000)
_RTP = {"payload_type": "96", "packetsize": "1200", "rtpflags": "skip_rtcp"}
_X264 = {"preset": "ultrafast", "tune": "zerolatency", "profile": "baseline", "threads": "1"}
_KEY_EVERY_S = 1.0
"""A player that joins late shows nothing until the next key frame."""


class VideoSender:
    """Sends pictures to a UDP port on this computer, whether or not anybody listens."""

    def __init__(self, port: int, lens: Intrinsics, rate_hz: float, bitrate_kbit_s: int) -> None:
        self._socket, self._address = socket.socket(type=socket.SOCK_DGRAM), (LOOPBACK, port)
        self._output = av.open(self, "w", format="rtp", container_options=_RTP)
        rate = Fraction(rate_hz).limit_denominator(1000)
        self._stream = stream = self._output.add_stream("libx264", rate, _X264)
        stream.width, stream.height, stream.pix_fmt = lens.width, lens.height, "yuv420p"
        stream.bit_rate, stream.codec_context.time_base = 1000 * bitrate_kbit_s, _TICK_S
        self._first_s: float | None = None
        self._key_s, self._ticks = -_KEY_EVERY_S, -1

    def send(self, image: Image, wall_s: float) -> None:
        """Send a picture. A player paces itself by the stamps, so they are on the wall clock."""
        self._first_s = wall_s if self._first_s is None else self._first_s
        t_s, frame = wall_s - self._first_s, av.VideoFrame.from_ndarray(image, "rgb24")
        frame.pts = self._ticks = max(round(t_s / _TICK_S), self._ticks + 1)
        frame.time_base = _TICK_S
        if t_s - self._key_s >= _KEY_EVERY_S:
            frame.pict_type, self._key_s = av.video.frame.PictureType.I, t_s
        self._output.mux(self._stream.encode(frame))

    def write(self, packet: bytes) -> None:
        """Send one of the muxer's packets."""
        with suppress(OSError):
            self._socket.sendto(packet, self._address)

    def close(self) -> None:
        self._output.close()
        self._socket.close()
