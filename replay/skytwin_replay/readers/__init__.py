"""Readers that turn files of each format into episodes."""
