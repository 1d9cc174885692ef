"""The rules that turn the measurements of a probe into findings."""
