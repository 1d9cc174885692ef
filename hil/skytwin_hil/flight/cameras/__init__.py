"""The cameras of a flight, rendered in the twin or read from ROS 2."""
