"""A policy that is a Python function, class or object."""
