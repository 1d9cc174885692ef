"""What PX4's parameters say that it does when setpoints stop, at its fence, and with its sticks."""

import math
from typing import Literal

from skytwin_hil.vehicles.offboard.failsafes import (
    LONGEST_LOSS_S,
    AutopilotFence,
    Failsafes,
    LossReaction,
)

LOSS_PARAMETERS = ("COM_OBL_RC_ACT", "COM_OF_LOSS_T", "MPC_ACC_HOR")
FENCE_PARAMETERS = ("GF_ACTION", "GF_MAX_HOR_DIST", "GF_MAX_VER_DIST")
PARAMETERS = (*LOSS_PARAMETERS, *FENCE_PARAMETERS, "RTL_RETURN_ALT")
STICK_PARAMETERS = ("COM_RC_OVERRIDE", "MAN_OVERRIDE_SPD")
"""PX4 has the first until 1.17, and the second from 1.18."""

_LOSS_ACTIONS: dict[int, Literal["return", "land", "hold"]] = {3: "return", 4: "land", 5: "hold"}
_FENCE_ACTIONS = {2: "Hold", 3: "Return", 4: "Termination", 5: "Land"}
_STICKS_IN_OFFBOARD = 0b10


def failsafes_of(parameters: dict[str, float]) -> Failsafes:
    """Return what PX4 does by itself, as far as these parameters tell."""
    if loss_action_refusal(parameters):
        return Failsafes(None, _fence(parameters))
    action, after_s, braking_m_s2 = (parameters[name] for name in LOSS_PARAMETERS)
    height_m = parameters.get("RTL_RETURN_ALT")
    reaction = LossReaction(_LOSS_ACTIONS[round(action)], after_s, braking_m_s2, height_m)
    return Failsafes(reaction, _fence(parameters))


def briefing(parameters: dict[str, float]) -> dict[str, object]:
    """Return the facts that the operator reads before arming, and the parameters behind them."""
    on_loss = None
    if reaction := failsafes_of(parameters).on_loss:
        on_loss = (
            f"it flies on for {reaction.after_s:g} s, and then enters {reaction.action.title()}"
        )
        if reaction.action == "return":
            on_loss += ", which climbs and flies home WHATEVER is in its way"
    return {"parameters": parameters, "on_loss": on_loss, "takeover": _takeover(parameters)}


def loss_action_refusal(parameters: dict[str, float]) -> str | None:
    """Return why PX4 would not stop safely if its setpoints stopped, or None if it would.

    With PX4's default, a vehicle whose setpoints stop coasts on and sinks to the ground.
    """
    if unread := [name for name in LOSS_PARAMETERS if name not in parameters]:
        return f"{' and '.join(unread)} could not be read. Check the link."
    action, wait_s, braking_m_s2 = (parameters[name] for name in LOSS_PARAMETERS)
    if action not in _LOSS_ACTIONS:
        choices = ", ".join(f"{number} ({name.title()})" for number, name in _LOSS_ACTIONS.items())
        return (
            f"Its offboard-loss action, COM_OBL_RC_ACT, is {action:g}, so it would not stop safely "
            f"if the link failed. Set it to one of {choices}."
        )
    if wait_s > LONGEST_LOSS_S:
        return (
            f"It would fly on for {wait_s:g} s if the link failed. "
            f"Set COM_OF_LOSS_T to {LONGEST_LOSS_S:g} or less."
        )
    if not braking_m_s2 > 0:
        return f"MPC_ACC_HOR is {braking_m_s2:g}, so it could not brake. Set it to 2 or more."
    return None


def _fence(parameters: dict[str, float]) -> AutopilotFence | None:
    """Return the fence's limits of distance and height. Zero turns one off."""
    if not parameters.keys() >= set(FENCE_PARAMETERS):
        return None
    action, *limits_m = (parameters[name] for name in FENCE_PARAMETERS)
    if action not in _FENCE_ACTIONS:
        return AutopilotFence()
    radius_m, ceiling_m = (limit_m if limit_m > 0 else math.inf for limit_m in limits_m)
    return AutopilotFence(radius_m, ceiling_m, _FENCE_ACTIONS[round(action)])


def _takeover(parameters: dict[str, float]) -> str:
    old, new = STICK_PARAMETERS
    if new in parameters:
        name, sticks_do = new, parameters[new] >= 0
    elif old in parameters:
        name, sticks_do = old, bool(round(parameters[old]) & _STICKS_IN_OFFBOARD)
    else:
        return "use the mode switch; what the sticks do could not be read"
    sticks = (
        "a brisk move of a stick takes over too" if sticks_do else "the sticks do NOT take over"
    )
    return f"use the mode switch; {sticks} ({name} is {parameters[name]:g})"
