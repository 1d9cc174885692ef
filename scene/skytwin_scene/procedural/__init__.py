"""The demo's synthetic town, generated from a seed."""

from skytwin_scene.procedural.build import Town, build_town

__all__ = ["Town", "build_town"]
