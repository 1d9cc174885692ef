"""A SkyTwin plugin that adds a metric, a log format and a vehicle."""
