"""MAVLink connections and messages, whichever autopilot is at the other end."""
