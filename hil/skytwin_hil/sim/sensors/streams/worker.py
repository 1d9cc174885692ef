"""The process of one stream. It always makes the newest frame that was asked for."""

import os
import sys
from contextlib import ExitStack

from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.sim.sensors.streams.stream import FrameReport, StreamRequest
from skytwin_hil.vehicles.offboard.process.channel import Channel, Closed, Failed
from skytwin_replay.episode.scene_resolver import SceneResolver

_NICENESS = 5
"""When cores are short, the autopilot and the user's program get them first."""


def serve(channel: Channel) -> None:
    """Take a stream, its scene and a trial request, and then make frames until the hang-up."""
    if isinstance(setup := channel.receive(None), Closed):
        return
    stream, source, trial = setup
    with ExitStack() as closing:
        stream.open(SceneResolver(source).find(None, None), trial, closing)
        channel.send(FrameReport(trial.t_s, None))
        while isinstance(request := _newest(channel), StreamRequest):
            channel.send(FrameReport(request.t_s, stream.send(request)))


def _newest(channel: Channel) -> object:
    message = channel.receive(None)
    while not isinstance(message, Closed) and (newer := channel.receive()):
        message = newer
    return message


def main() -> None:
    os.nice(_NICENESS)
    channel = Channel(int(sys.argv[1]))
    try:
        serve(channel)
    except Exception as error:  # A codec, a GPU's driver or DDS can fail in any way.
        channel.send(Failed(str(error) if isinstance(error, SkyTwinError) else f"{error!r}."))
    channel.hang_up(1.0)


if __name__ == "__main__":
    main()
