"""SkyTwin."""
