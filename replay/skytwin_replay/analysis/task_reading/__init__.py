"""What a flight did, in the terms of its task. docs/reference/diagnosis.md gives the rules."""

from skytwin_replay.analysis.task_reading.reading import Reading, read_flight

__all__ = ["Reading", "read_flight"]
