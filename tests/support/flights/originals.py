"""Flights for `refly` to fly again, some with an airframe that it is not told of."""

import skytwin
from skytwin import Stop, Velocity
from skytwin_hil.vehicles.airframe import load_airframe
from tests.hil.vehicles.aircraft import fly_on, on_earth
from tests.support.scenes.yard import Scripted, route_task, write_yard

IRIS = load_airframe("iris")
THRUST, DRAG = 1.3, 2.0
CHANGED = {
    "airframe": IRIS.model_dump(mode="json")
    | {
        "max_thrust_n": THRUST * IRIS.max_thrust_n,
        "drag_n_s_m": DRAG * IRIS.drag_n_s_m,
        "drag_n_s2_m2": DRAG * IRIS.drag_n_s2_m2,
    },
    "wind": {"speed_m_s": 3.0, "from_deg": 70.0},
}
_LEGS_M_S = [
    (-6, 0, 0),
    (0, 4, 1),
    (0, 0, 0),
    (3, -6, 0),
    (2, 2, -1),
    (-5, 0, 0),
    (0, 5, 0),
    (5, -3, 0),
]


def zigzag(vehicle, folder, leg_s=4):
    """Fly legs at several speeds, high over the yard, and return the episode's file."""

    def answer(observation):
        leg = observation.step // (5 * leg_s)
        return Velocity(_LEGS_M_S[leg]) if leg < len(_LEGS_M_S) else Stop()

    task = route_task([(-x, 0, 8) for x in range(60 * leg_s // 2)])
    yard, path = on_earth(write_yard(folder / "yard")), folder / "original.mcap"
    return fly_on(vehicle, yard, task, path, Scripted(answer), frames="none")[0].path


def round_trip(kind, settings, suffix, folder):
    """Fly with these settings, and refly the episode or its log without them."""
    original = zigzag({"kind": kind} | settings, folder).with_suffix(suffix)
    return skytwin.refly(original, vehicle=kind, out=folder / "out", fit=bool(settings))


def recovered(fit):
    """The fitted thrust and drag, as shares of the true ones."""
    thrust, drag = fit.figures["thrust_to_weight"], fit.figures["drag_n"]
    return thrust.value / (THRUST * thrust.before), drag.value / (DRAG * drag.before)
