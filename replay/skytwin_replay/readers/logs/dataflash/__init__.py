"""Reading ArduPilot's DataFlash logs, binary or as text."""
