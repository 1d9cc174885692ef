"""What ArduCopter's parameters say that it does when setpoints stop, and at its fence.

Lost setpoints are no failsafe to it. It keeps its last velocity for GUID_TIMEOUT, and then stops.
"""

import math
from typing import Literal

from skytwin_hil.vehicles.offboard.failsafes import AutopilotFence, Failsafes, LossReaction

LONGEST_TIMEOUT_S = 1.0

_BRAKING = {"WPNAV_ACCEL": 0.01, "WPNAV_ACCEL_Z": 0.01, "PSC_JERK_XY": 1.0, "PSC_JERK_Z": 1.0}
"""The limits on its braking, each with the m/s² that one unit of it gives within a second."""
_STATION = ("FS_GCS_ENABLE", "FS_GCS_TIMEOUT", "RTL_ALT", "RTL_CLIMB_MIN")
_LOSS = ("GUID_TIMEOUT", "GUID_OPTIONS", *_BRAKING, *_STATION)
_FENCE = ("FENCE_ENABLE", "FENCE_TYPE", "FENCE_ACTION", "FENCE_RADIUS", "FENCE_ALT_MAX")
PARAMETERS = (*_LOSS, *_FENCE, "FS_THR_ENABLE")

_UNSTABILISED = 0b110000
"""The bits of GUID_OPTIONS that switch off its control of position and of velocity."""
_PILOT_YAW_IGNORED = 0b100
_CEILING, _CIRCLE = 0b01, 0b10
_STATION_ACTIONS: dict[float, Literal["hold", "land"]] = {0: "hold", 5: "land", 7: "hold"}
"""Every other value of FS_GCS_ENABLE returns home."""
_FENCE_ACTIONS = {1: "Return", 2: "Land", 3: "Smart return", 4: "Brake", 5: "Smart return"}
_LEVEL_SHARE = 0.6
"""The mean share of its level acceleration that it reaches, since that builds up slowly."""


def failsafes_of(parameters: dict[str, float]) -> Failsafes:
    """Return what ArduCopter does by itself, as far as these parameters tell."""
    if loss_refusals(parameters):
        return Failsafes(None, _fence(parameters))
    reaction = LossReaction(
        _STATION_ACTIONS.get(parameters["FS_GCS_ENABLE"], "return"),
        max(parameters["GUID_TIMEOUT"], 0.1),
        min(parameters[name] * unit for name, unit in _BRAKING.items()),
        # With a least climb, it returns above wherever it is, which may be the fence's ceiling.
        None if parameters["RTL_CLIMB_MIN"] > 0 else parameters["RTL_ALT"] / 100,
    )
    return Failsafes(reaction, _fence(parameters), accelerations_m_s2(parameters)[0])


def accelerations_m_s2(parameters: dict[str, float]) -> tuple[float, float]:
    """Return the level and the vertical acceleration that it can be relied on to follow."""
    if not all(parameters.get(name, 0) > 0 for name in _BRAKING):
        return math.inf, math.inf
    level, vertical, level_jerk, vertical_jerk = (
        parameters[name] * unit for name, unit in _BRAKING.items()
    )
    return _LEVEL_SHARE * min(level, level_jerk), min(vertical, vertical_jerk)


def loss_refusals(parameters: dict[str, float]) -> list[str]:
    """Return each reason why it would not stop safely if its setpoints stopped."""
    if unread := [name for name in _LOSS if name not in parameters]:
        return [
            f"{', '.join(unread)} could not be read. Check the link, and that SYSID_ENFORCE is 0. "
            "SkyTwin knows these names from ArduCopter 4.5."
        ]
    reasons = [
        f"{name} is {parameters[name]:g}, so it could not brake. Set it to its default."
        for name in _BRAKING
        if not parameters[name] > 0
    ]
    if not (timeout_s := parameters["GUID_TIMEOUT"]) <= LONGEST_TIMEOUT_S:
        reasons.append(
            f"It would fly on for {timeout_s:g} s if the link failed, with no failsafe and no "
            f"warning. Set GUID_TIMEOUT to {LONGEST_TIMEOUT_S:g} or less."
        )
    if (options := round(parameters["GUID_OPTIONS"])) & _UNSTABILISED:
        reasons.append(
            f"GUID_OPTIONS is {options}, so it would drift if the link failed, and would not "
            f"follow a position. Set it to {options & ~_UNSTABILISED}."
        )
    return reasons


def radio_failsafe_refusal(parameters: dict[str, float]) -> str | None:
    """Return a refusal if it would go on reporting a radio that has been switched off."""
    if parameters.get("FS_THR_ENABLE"):
        return None
    return (
        "FS_THR_ENABLE is 0, or could not be read, so it cannot tell whether it still hears the "
        "pilot's radio. Switch that failsafe on. If this is a simulator, give --simulator."
    )


def briefing(parameters: dict[str, float]) -> dict[str, object]:
    """Return the facts that the operator reads before arming, and the parameters behind them."""
    on_loss = None
    if reaction := failsafes_of(parameters).on_loss:
        on_loss = f"it flies on for {reaction.after_s:g} s, and then hovers, with no warning"
        then = {"land": "lands", "return": "climbs and flies home WHATEVER is in its way"}
        if reaction.action in then:
            wait_s = parameters["FS_GCS_TIMEOUT"]
            on_loss += (
                f"; after {wait_s:g} s without its ground station, it {then[reaction.action]}"
            )
    ignores_yaw = round(parameters.get("GUID_OPTIONS", 0)) & _PILOT_YAW_IGNORED
    takeover = (
        "use the mode switch, with the throttle CENTRED, or it sinks; the sticks do NOT take over"
        + ("" if ignores_yaw else ", but the yaw stick turns it")
    )
    return {"parameters": parameters, "on_loss": on_loss, "takeover": takeover}


def _fence(parameters: dict[str, float]) -> AutopilotFence | None:
    if not parameters.keys() >= set(_FENCE):
        return None
    is_on, kinds, action, radius_m, ceiling_m = (parameters[name] for name in _FENCE)
    if not is_on or action not in _FENCE_ACTIONS:
        return AutopilotFence()
    return AutopilotFence(
        radius_m if round(kinds) & _CIRCLE else math.inf,
        ceiling_m if round(kinds) & _CEILING else math.inf,
        _FENCE_ACTIONS[round(action)],
    )
