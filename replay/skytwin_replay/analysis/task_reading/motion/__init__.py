"""Splitting a flight into manoeuvres. This needs no task."""
