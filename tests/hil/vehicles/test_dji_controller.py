"""The controller that turns a setpoint into the rates that a DJI aircraft takes."""

import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from skytwin_core.geometry.transforms import Pose
from skytwin_hil.vehicles.dji.position_controller import BRAKE, rates
from skytwin_hil.vehicles.offboard.aircraft import Telemetry
from skytwin_hil.vehicles.offboard.settings import Safety
from skytwin_hil.vehicles.setpoint_generator import TrajectorySetpoint

AT_REST = Telemetry(10.0, Pose.level(np.zeros(3), 0.0), np.zeros(3), airborne=True)
_vectors = st.tuples(*[st.floats(width=32)] * 3)


@given(
    st.builds(
        TrajectorySetpoint, _vectors, st.floats(width=32), _vectors, _vectors, st.floats(width=32)
    )
)
def test_whatever_the_setpoint_the_rates_are_finite_and_within_the_limits(setpoint):
    with np.errstate(invalid="ignore"):
        east, north, up, turn = rates(setpoint, 10.0, AT_REST, 10.02, Safety())
    assert math.hypot(east, north) <= 3 + 1e-9
    assert -1 <= up <= 2
    assert abs(turn) <= math.radians(60)


def test_guidance_expires():
    setpoint = TrajectorySetpoint((5.0, 0.0, 0.0), 0.0)
    assert rates(setpoint, 9.9, AT_REST, 10.0, Safety()).east_m_s == 3
    assert rates(setpoint, 9.7, AT_REST, 10.0, Safety()) == BRAKE
