"""A policy that is a saved torch module."""
