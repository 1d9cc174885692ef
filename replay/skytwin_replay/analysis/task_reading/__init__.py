"""What a flight did, in the terms of its task. docs/reference/diagnosis.md gives the rules."""

from skytwin_replay.analysis.task_reading.reading import FlightReading, read_flight

__all__ = ["FlightReading", "read_flight"]
