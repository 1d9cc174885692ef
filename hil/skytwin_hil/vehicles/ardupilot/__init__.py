"""ArduPilot's multirotor firmware, ArduCopter, over MAVLink."""
