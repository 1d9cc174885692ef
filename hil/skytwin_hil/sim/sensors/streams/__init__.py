"""The cameras and the lidar, each of which runs in a process of its own."""
