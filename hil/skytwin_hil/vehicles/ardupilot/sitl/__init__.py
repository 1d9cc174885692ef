"""ArduCopter SITL, started by SkyTwin and stepped in lockstep with its physics."""
