"""What `skytwin sim` needs of any autopilot that speaks MAVLink."""
