"""The demo's synthetic town, generated from a seed."""
