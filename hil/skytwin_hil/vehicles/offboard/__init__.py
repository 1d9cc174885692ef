"""Flying an aircraft that has an autopilot of its own, safely, whatever link reaches it."""
