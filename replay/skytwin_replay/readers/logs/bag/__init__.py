"""Reading the bags of ROS 1 and ROS 2."""
