"""A stand-in autopilot for tests. It is not PX4: it imitates recordings of PX4 1.17 on the wire.

It shares no code with the product, so it is an independent answer on frames and units. All its
vectors are north, east, down, in metres; yaw is clockwise from true north.

On the wall clock, in a process of its own:

    with flying("udp", Options(quick=True, parameters={"COM_OBL_RC_ACT": 5})) as autopilot:
        connect_to(autopilot.url)               # The links are udp, udpout, tcp and serial.
        autopilot.wait_until(lambda state: state.mode == "offboard" and state.airborne)
        autopilot.do("jump", ned_m=(7, 0, 0))   # Any method of `mishaps.Mishaps`.
    setpoints = autopilot.record.received("SET_POSITION_TARGET_LOCAL_NED")
    setpoints[0].t_s, setpoints[0].message.x, autopilot.record.states[-1].position_m

`board()` is a HITL board on a pseudo-terminal. `sitl(instance)` and `sih(instance)` are what a user
would start by hand, on that instance's ports. All give the same handle.

For the product to launch, as `bin/px4 -d -i N -w WORKDIR BUILD/etc`:

    build = write_build(tmp_path / "px4", Options(cues=[Cue("die", 3.0, since="offboard")]))
    fly_with(px4=build.folder)
    (record,) = build.records()                 # One for each launch.
    assert not record.alive

As with PX4, an instance past 9 sends to port 14549 until its client speaks first.

`Options` lists the behaviours. A `Cue` has a mishap happen on the autopilot's own clock.
"""

from tests.fakes.px4.build import Build, write_build
from tests.fakes.px4.journal import Arrival, Record, State
from tests.fakes.px4.options import BAD_FIX, Cue, Options
from tests.fakes.px4.running import Running, board, flying, sih, sitl

__all__ = [
    "BAD_FIX",
    "Arrival",
    "Build",
    "Cue",
    "Options",
    "Record",
    "Running",
    "State",
    "board",
    "flying",
    "sih",
    "sitl",
    "write_build",
]
