"""The names of DJI's flight modes, spelt as PX4's like them are."""

FORCED_LANDING = 33

_DISPLAY_MODES = {
    0: "Manual",
    1: "Attitude",
    6: "Position",
    9: "Hotpoint",
    10: "Assisted takeoff",
    11: "Takeoff",
    12: "Land",
    15: "Return",
    17: "SDK control",
    FORCED_LANDING: "Forced landing",
    40: "Search",
    41: "Motors starting",
}


def mode_name(display_mode: int) -> str:
    return _DISPLAY_MODES.get(display_mode, f"Mode {display_mode}")
