"""Flight logs: ULogs, tlogs, ROS 2 bags and CSV tracks, each known by its content."""
