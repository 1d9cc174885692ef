"""Against real SITL builds. These run when SKYTWIN_PX4 and SKYTWIN_ARDUPILOT name them."""

import os

import pytest

from tests.support.flights.originals import CHANGED, recovered, round_trip
from tests.support.isolation import isolated

pytestmark = pytest.mark.slow


def case(kind, *others):
    variable = f"SKYTWIN_{kind.upper()}"
    absent = pytest.mark.skipif(not os.environ.get(variable), reason=f"{variable} is not set")
    return pytest.param(kind, *others, marks=absent)


LOGS = [case("px4", ".ulg"), case("ardupilot", ".bin")]


@pytest.mark.parametrize(("kind", "suffix"), [*LOGS, case("px4", ".mcap")])
def test_an_autopilot_repeats_its_own_flight(kind, suffix, tmp_path):
    found = isolated(round_trip, kind, {}, suffix, tmp_path)
    assert found.is_whole
    assert found.parameters.applied
    assert found.twin.gap.rms_m < 0.5


@pytest.mark.parametrize(("kind", "suffix"), LOGS)
def test_a_fit_recovers_thrust_and_drag_from_an_autopilots_log(kind, suffix, tmp_path):
    fit = isolated(round_trip, kind, CHANGED, suffix, tmp_path).fit
    assert recovered(fit) == pytest.approx((1, 1), abs=0.1)
    assert fit.rms_after_m < fit.rms_before_m
