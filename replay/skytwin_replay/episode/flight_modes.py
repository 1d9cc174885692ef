"""The names of flight modes: PX4's as its ground station shows them, and DJI's spelt alike."""

_AUTO = 4
_MAIN_MODES = {
    1: "Manual",
    2: "Altitude",
    3: "Position",
    5: "Acro",
    6: "Offboard",
    7: "Stabilized",
    8: "Rattitude",
    10: "Termination",
    11: "Altitude cruise",
}
_SUB_MODES = {
    (3, 1): "Orbit",
    (3, 2): "Position slow",
    (_AUTO, 1): "Ready",
    (_AUTO, 2): "Takeoff",
    (_AUTO, 3): "Hold",
    (_AUTO, 4): "Mission",
    (_AUTO, 5): "Return",
    (_AUTO, 6): "Land",
    (_AUTO, 8): "Follow target",
    (_AUTO, 9): "Precision land",
    (_AUTO, 10): "VTOL takeoff",
}
_NAV_STATES = {
    0: "Manual",
    1: "Altitude",
    2: "Position",
    3: "Mission",
    4: "Hold",
    5: "Return",
    6: "Position slow",
    8: "Altitude cruise",
    10: "Acro",
    12: "Descend",
    13: "Termination",
    14: "Offboard",
    15: "Stabilized",
    17: "Takeoff",
    18: "Land",
    19: "Follow target",
    20: "Precision land",
    21: "Orbit",
    22: "VTOL takeoff",
} | {22 + number: f"External {number}" for number in range(1, 9)}

DJI_FORCED_LANDING = 33

_DJI_DISPLAY_MODES = {
    0: "Manual",
    1: "Attitude",
    6: "Position",
    9: "Hotpoint",
    10: "Assisted takeoff",
    11: "Takeoff",
    12: "Land",
    15: "Return",
    17: "SDK control",
    DJI_FORCED_LANDING: "Forced landing",
    40: "Search",
    41: "Motors starting",
}


def px4_mode_name(custom_mode: int) -> str:
    """Return the name of the mode in a MAVLink heartbeat.

    Its third byte is the main mode, and its fourth the sub mode.
    """
    main, sub = custom_mode >> 16 & 0xFF, custom_mode >> 24 & 0xFF
    return _SUB_MODES.get((main, sub)) or _MAIN_MODES.get(main) or f"Mode {main}.{sub}"


def nav_state_name(nav_state: int) -> str:
    """Return the name of the mode in `vehicle_status`, which numbers modes differently."""
    return _NAV_STATES.get(nav_state, f"Mode {nav_state}")


def dji_mode_name(display_mode: int) -> str:
    return _DJI_DISPLAY_MODES.get(display_mode, f"Mode {display_mode}")
