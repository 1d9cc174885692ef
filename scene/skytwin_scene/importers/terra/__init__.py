"""Importing a DJI Terra export."""
