"""The fault tables: their numbers' words, and what each vehicle refuses."""

import pytest

from skytwin import SkyTwinError
from skytwin_eval.suites.suite_file import Faults
from skytwin_hil.flight.options import vehicle_config
from skytwin_hil.vehicles.airframe import load_airframe
from skytwin_hil.vehicles.faults.numbers import NUMBERS, OUTAGES, with_number
from skytwin_hil.vehicles.faults.settings import VehicleFaults
from skytwin_hil.vehicles.px4.geometry import geometry_parameters

HEXAROTOR = load_airframe("hexarotor").model_dump(mode="json")


def test_every_number_has_words_and_can_be_set():
    keys = {f"{name}.{field}" for name, table in VehicleFaults() for field, _ in table}
    keys -= {"motor.rotors", "camera.names", *OUTAGES}
    assert NUMBERS.keys() == keys | {f"{key}.{s}" for key in OUTAGES for s in ("from_s", "for_s")}
    for key in NUMBERS:
        assert VehicleFaults(**with_number({}, key, 0.5)) != VehicleFaults()
    assert NUMBERS["link.delay_s"].phrase(0.4) == "0.4 s of link delay"
    assert NUMBERS["link.loss"].phrase(0.07) == "7 % of packets lost"


def test_setting_a_number_keeps_the_rest_and_a_vectors_direction():
    given = {"gps": {"drift_m_s": [0, 3, 4], "lost": {"from_s": 2}}}
    changed = with_number(with_number(given, "gps.drift_m_s", 10), "gps.lost.for_s", 1)
    assert changed == {"gps": {"drift_m_s": [0, 6, 8], "lost": {"from_s": 2, "for_s": 1}}}
    assert given["gps"]["lost"] == {"from_s": 2}


def test_a_suite_takes_every_table():
    assert Faults.model_fields.keys() >= VehicleFaults.model_fields.keys()


@pytest.mark.parametrize(
    ("kind", "settings", "complaint"),
    [
        ("quadrotor", {"imu": {"gyro_bias_deg_s": [1, 0, 0]}}, "`imu` has no meaning"),
        ("quadrotor", {"gps": {"lost": {"from_s": 1}}}, "`gps.lost` has no meaning"),
        ("quadrotor", {"motor": {"rotors": [5]}}, "motor 5.*1 to 4"),
        ("px4", {"motor": {"rotors": [0]}}, "`motor.rotors.0` is not valid"),
        ("px4", {"motor": {"loss": 30}}, "`motor.loss` is not valid"),
        ("px4", {"airframe": HEXAROTOR | {"rotors": HEXAROTOR["rotors"] * 3}}, "at most 12"),
        ("quadrotor", {"airframe": HEXAROTOR | {"rotors": HEXAROTOR["rotors"][:3]}}, "four or"),
        ("kinematic", {"payload": {"mass_kg": 1}}, "no `payload`"),
        ("kinematic", {"camera": {"fogg": 1}}, "`camera.fogg` is not a known key"),
    ],
)
def test_what_a_vehicle_cannot_have_is_refused_by_name(kind, settings, complaint, monkeypatch):
    monkeypatch.delenv("SKYTWIN_PX4", raising=False)
    with pytest.raises(SkyTwinError, match=complaint):
        vehicle_config({"kind": kind} | settings)


def test_px4_is_given_the_rotors_in_its_own_frame():
    parameters = geometry_parameters(load_airframe("hexarotor"))
    # In PX4's hexarotor, motor 1 is on the right and turns clockwise.
    assert [parameters[f"CA_ROTOR0_{name}"] for name in ("PX", "PY", "KM")] == [0, 0.28, -0.05]
    assert (parameters["CA_ROTOR_COUNT"], parameters["PWM_MAIN_FUNC6"]) == (6, 106)
    assert geometry_parameters(load_airframe("iris")) == {}
