"""The stored results of `skytwin probe`, which views read without loading a policy."""

PROBE_SUFFIX = ".probe.json"
"""Run discovery passes over these files."""
