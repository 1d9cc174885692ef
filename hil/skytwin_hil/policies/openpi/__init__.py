"""A policy on an openpi server."""
