"""Gaussian splats: their file formats, the store on disk and levels of detail."""
