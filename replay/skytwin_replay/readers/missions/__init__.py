"""Missions and lists of waypoints, and the tasks that they set."""
