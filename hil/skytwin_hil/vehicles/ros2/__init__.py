"""What the vehicles that are reached through ROS 2 share."""
