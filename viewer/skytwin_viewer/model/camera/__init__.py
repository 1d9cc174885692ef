"""Where the camera is: single views, and the planned path of a film or a presentation."""
