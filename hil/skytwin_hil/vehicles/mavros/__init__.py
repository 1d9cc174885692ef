"""PX4 through a running mavros. On its ROS side everything is east, north, up already."""
