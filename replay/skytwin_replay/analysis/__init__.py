"""Judging one episode: its stages, metrics, collisions and diagnosis."""
