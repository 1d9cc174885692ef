"""The log that a simulated autopilot leaves beside an episode's file."""

from pathlib import Path

AUTOPILOT_LOGS = {".ulg": "PX4", ".bin": "ArduCopter"}
"""The autopilot that writes each suffix."""
FLIGHT_SUFFIXES = (".mcap", *AUTOPILOT_LOGS)


def logs_beside(episode: Path) -> list[Path]:
    """Return the autopilot's logs that lie beside an episode's file."""
    return [path for path in map(episode.with_suffix, AUTOPILOT_LOGS) if path.exists()]
