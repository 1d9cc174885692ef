"""Frames of the scene that the server draws for a browser, in a process of their own."""
