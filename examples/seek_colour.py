"""Find the thing whose colour the instruction names, and stop above it. See seek_colour.toml."""

import numpy as np
from PIL import Image

from skytwin import Observation, Stop, Velocity

HUES = {"red": 3, "orange": 27, "yellow": 49, "green": 146, "blue": 219, "purple": 275, "pink": 332}


def act(observation: Observation) -> Velocity | Stop:
    named = [word for word in observation.instruction.replace(",", "").split() if word in HUES]
    hue_deg = HUES[named[0] if named else "yellow"]
    hue, saturation, _ = np.array(Image.fromarray(observation.images["eye"]).convert("HSV")).T / 255
    depth_m = observation.depths_m["eye"].T
    vivid = saturation > (0.35 if hue_deg > 250 else 0.7)  # Pink and purple are pale colours.
    seen = vivid & (abs((hue * 360 - hue_deg + 180) % 360 - 180) < 9) & np.isfinite(depth_m)
    if seen.sum() < 3:
        return Velocity((0, 0, 5), yaw_rate_rad_s=4)  # Climb, and look around.
    # From pixels to forward, left and up. The camera is square, 120° wide, and looks 45° down.
    right, down = ((np.argwhere(seen).T + 0.5) / len(seen) * 2 - 1) * np.sqrt(3)
    points_m = depth_m[seen] * [(1 - down) / np.sqrt(2), -right, -(1 + down) / np.sqrt(2)]
    ahead_m, left_m, top_m = *np.median(points_m[:2], axis=1), np.quantile(points_m[2], 0.9)
    way_m = np.array([ahead_m, left_m, top_m + 1 + np.hypot(ahead_m, left_m) / 2])  # From above.
    if np.linalg.norm(way_m) < 1:
        return Stop()
    return Velocity(5 * way_m / max(np.linalg.norm(way_m), 2), frame="body")
