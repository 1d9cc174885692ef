"""Vehicles, interfaces and policies from plugins."""

import pytest

import skytwin
from skytwin import SkyTwinError
from skytwin_eval.suites.suite import read_suite
from skytwin_hil.vehicles import simulated_kinds
from tests.eval.suites.suites import write_suite
from tests.hil.vehicles.aircraft import FENCE, Obliging, corner_task, fly_on
from tests.support.scenes.yard import write_yard

SIMULATED = """
import sys
import numpy as np
from skytwin.plugins import *

class Sled(Vehicle):
    def __init__(self, settings, context):
        self.t_s = 0.0

    def start(self, pose, t_s):
        yield VehicleState(t_s, pose)

    def follow(self, setpoint):
        self.t_s += setpoint.duration_s
        state = VehicleState(self.t_s, setpoint.pose)
        return {follow}

IT = VehicleKind({kind})
"""
REAL = """
import time
import numpy as np
from skytwin.plugins import *

class Kite:
    '''It is wherever it was last sent, and notes each command in a file.'''

    def __init__(self, settings, context):
        self.control, self.charge, self.orders = self, settings.charge, settings.orders
        self.now_s, self.pose = 0.0, Pose.level((0, 0, 0), 0.0)

    @property
    def telemetry(self):
        return Telemetry(self.now_s, self.pose, np.zeros(3), self.pose.position_m[2] > 0.1)

    def note(self, order):
        with open(self.orders, "a") as file:
            print(order, file=file)

    def send(self, setpoint):
        self.pose = setpoint.pose
        assert self.pose.position_m[2] < self.breaks_above_m

    def run(self, duration_s):
        time.sleep(duration_s / 10)
        self.now_s += duration_s
        return []

    breaks_above_m = {breaks_above_m}
    connect = lambda self: {{"autopilot": "Kite"}}
    refusals = lambda self: []
    engage = lambda self, check_wanted: self.note("engage")
    hold = lambda self: self.note("hold")
    land = close = lambda self: None

class KiteSettings(AircraftSettings):
    orders: str
    charge: float = 1.0

IT = VehicleKind(real=True, make=Kite, settings=KiteSettings)
"""
UPWARDS = """
import numpy as np
from skytwin.plugins import *

class Lift(Interface):
    mounts, step_budget, ignores_contact, notes, settings = (), 4, False, (), {{}}

    def observe(self, readings):
        return {observe}

    def interpret(self, action, step):
        return Command((Move(np.array([0, 0, action]), 0.0, "scene_offset"),), action)

class Climber(Policy):
    def act(self, height_m):
        return Answer(0.5)

LIFT = InterfaceKind(make=lambda settings, task, scene: Lift())
CLIMBER = PolicyKind(make=lambda settings, interface: Climber(), interface="lift")
"""


@pytest.fixture(scope="module")
def yard(tmp_path_factory):
    return write_yard(tmp_path_factory.mktemp("yard"))


@pytest.fixture
def add_sled(install_plugin):
    def add(follow="[state]", kind="real=False, make=Sled"):
        install_plugin(SIMULATED.format(follow=follow, kind=kind), vehicles={"sled": "IT"})

    return add


@pytest.fixture
def kite(install_plugin, tmp_path):
    def settings(breaks_above_m=99, **more):
        install_plugin(REAL.format(breaks_above_m=breaks_above_m), vehicles={"kite": "IT"})
        orders = str(tmp_path / "orders")
        return {"kind": "kite", "placement": "virtual", "fence": FENCE, "orders": orders} | more

    return settings


@pytest.mark.parametrize(
    ("kind", "complaint"),
    [
        ("make=Sled", "missing 1 required keyword-only argument: 'real'"),
        ("real=None, make=Sled", "must be True or False"),
        ("real=True, make=Sled", "must extend skytwin.plugins.AircraftSettings"),
        ("real=False, make=Sled, settings=AircraftSettings", "must say `real=True`"),
    ],
)
def test_a_vehicle_must_say_whether_it_is_real(add_sled, caplog, kind, complaint):
    add_sled(kind=kind)
    assert simulated_kinds() == ["kinematic", "quadrotor", "px4", "ardupilot"]
    (message,) = caplog.messages
    assert "acme 1.0" in message
    assert complaint in message


@pytest.mark.parametrize(
    ("follow", "complaint"),
    [
        ("sys.exit(0)", "it called exit"),
        ("(1 / 0 for _ in 'a')", "ZeroDivisionError"),
        ("None", "must return a list"),
        ("[]", "must return a list"),
        ("[state, state]", "no later than the last"),
        ("[VehicleState(self.t_s, Pose.level([np.nan] * 3, 0))]", "not finite"),
    ],
)
def test_a_vehicle_that_fails_in_flight_is_named(add_sled, yard, tmp_path, follow, complaint):
    add_sled(follow)
    with pytest.raises(SkyTwinError, match=f"acme 1.0 failed in its vehicle `sled`.*{complaint}"):
        fly_on("sled", yard, corner_task(), tmp_path / "flight.mcap")


def test_a_real_vehicle_is_refused_wherever_a_built_in_one_is(kite, yard, tmp_path):
    vehicle = kite()
    assert "kite" not in simulated_kinds()
    with pytest.raises(SkyTwinError, match="counts as a real aircraft"):
        skytwin.fly(yard, "landing", "expert", vehicle=vehicle, out=tmp_path)
    with pytest.raises(SkyTwinError, match="typed at a terminal"):
        skytwin.fly(yard, "landing", "expert", vehicle=vehicle, out=tmp_path, arm=True)
    with pytest.raises(SkyTwinError, match="counts as a real aircraft"):
        skytwin.make_env(yard, "landing", vehicle=vehicle)
    crossed = '[policies]\nexpert = "expert"\n[vehicles]\nkite = "kite"'
    with pytest.raises(SkyTwinError, match="which a suite never commands"):
        read_suite(write_suite(tmp_path, yard, crossed))
    with pytest.raises(SkyTwinError, match="needs a geofence"):
        fly_on(kite(fence=None), yard, corner_task(), tmp_path / "a.mcap", None, Obliging("arm"))
    with pytest.raises(SkyTwinError, match="battery is at 10%"):
        fly_on(kite(charge=0.1), yard, corner_task(), tmp_path / "a.mcap", None, Obliging("arm"))
    assert not (tmp_path / "orders").exists()


def test_a_real_vehicle_that_fails_in_its_process_is_named_and_told_to_hold(kite, yard, tmp_path):
    path, operator = tmp_path / "flight.mcap", Obliging("arm")
    episode, _ = fly_on(kite(breaks_above_m=2), yard, corner_task(), path, None, operator)
    assert episode.ending == "link_lost"
    assert any("acme 1.0 failed in its vehicle `kite`" in text for text in operator.told)
    assert (tmp_path / "orders").read_text().split() == ["engage", "hold"]


def test_a_policy_flies_by_its_name_through_a_plugins_interface(install_plugin, yard, tmp_path):
    def fly(observe):
        kinds = {"interfaces": {"lift": "LIFT"}, "policies": {"climber": "CLIMBER"}}
        install_plugin(UPWARDS.format(observe=observe), **kinds)
        return skytwin.fly(yard, "landing", "climber", out=tmp_path / "run")

    heights_m = skytwin.read_episode(fly("readings.pose.position_m[2]").path).flown.positions_m[
        :, 2
    ]
    assert heights_m - heights_m[0] == pytest.approx([0, 0.5, 1, 1.5, 2])
    with pytest.raises(SkyTwinError, match=r"acme 1\.0 failed in its interface `lift`"):
        fly("readings.height")
