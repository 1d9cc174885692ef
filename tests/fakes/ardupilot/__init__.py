"""A stand-in for ArduCopter in tests. It is not ArduPilot: it imitates a recording of 4.5.7.

It shares no code with the product. Its geometry, its point mass and its inner loops are those of
the stand-in for PX4, and its vectors are north, east, down.

`Copter` is the autopilot, `Flying` gives it a body of its own on a simulated clock, and
`write_build` makes a binary for the product to start, which speaks the JSON interface.
"""

from tests.fakes.ardupilot.copter import Copter
from tests.fakes.ardupilot.flying import Flying
from tests.fakes.ardupilot.sitl import write_build

__all__ = ["Copter", "Flying", "write_build"]
