"""Errors, validation, redaction and other helpers that know nothing of drones."""
