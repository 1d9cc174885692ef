"""The viewer in the browser: its server, sessions, panels and 3D view."""
