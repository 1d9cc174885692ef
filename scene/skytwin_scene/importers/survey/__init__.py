"""A twin from what a survey gives: point clouds, textured meshes and surface models."""
