"""The episode file: MCAP with ROS 2 messages. docs/reference/episodes.md gives the format."""

MAGIC = b"\x89MCAP0\r\n"
