"""The episode file: MCAP with ROS 2 messages. docs/episodes.md gives the format."""
